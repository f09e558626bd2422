#include "format.h"

#include <fmt/format.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <cmath>

#include "nccl_skew/number.h"
#include "util/numbers.h"

namespace nccl_skew {
namespace {

struct Unit {
  double size;
  const char* name;
};

Unit unit_for(double nanoseconds) {
  const double size = std::abs(nanoseconds);
  if (size < 999.5) return {1, "ns"};
  if (size < 999.5e3) return {1e3, "µs"};
  if (size < 999.5e6) return {1e6, "ms"};
  return size < 7200e9 ? Unit{1e9, "s"} : Unit{3600e9, "h"};
}

std::string in_unit(double nanoseconds, Unit unit) {
  const double value = nanoseconds / unit.size;
  const double size = std::abs(value);
  return fmt::format("{:.{}f}", value, unit.size == 1 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

}  // namespace

std::string format_duration(double nanoseconds) {
  const Unit unit = unit_for(nanoseconds);
  return nanoseconds == 0 ? "0" : in_unit(nanoseconds, unit) + " " + unit.name;
}

std::string format_span(double lower, double upper) {
  if (!std::isfinite(lower)) return std::isfinite(upper) ? "at most " + format_duration(upper) : "no bound";
  if (!std::isfinite(upper)) return "at least " + format_duration(lower);
  const Unit unit = unit_for(std::max(std::abs(lower), std::abs(upper)));
  if (in_unit(lower, unit) == in_unit(upper, unit)) return "known to ±" + format_duration((upper - lower) / 2);
  return in_unit(lower, unit) + " to " + in_unit(upper, unit) + " " + unit.name;
}

std::string format_share(double fraction) {
  return fraction > 0 && fraction < 0.0005 ? "<0.1%" : fmt::format("{:.1f}%", 100 * fraction);
}

std::string format_count(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_hours(double hours) {
  return fmt::format("{:.{}f}", hours, hours >= 9.95 || hours == 0 ? 0 : hours >= 0.1 ? 1 : 4);
}

std::string format_id(std::uint64_t id) { return fmt::format("{:016x}", id); }

// Before 2.9 a minor release counted a hundred in a thousand.
std::string format_release(int nccl_version) {
  const int major = nccl_version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", nccl_version / major, nccl_version % major / 100, nccl_version % 100);
}

std::string format_thousands(std::int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string format_ranges(std::vector<std::int64_t> numbers) {
  constexpr int kMaxRuns = 8;
  std::ranges::sort(numbers);
  std::string text;
  int runs = 0;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    if (runs++ == kMaxRuns) return fmt::format("{} and {} more", text, numbers.size() - first);
    const std::int64_t stride = first + 1 < numbers.size() ? numbers[first + 1] - numbers[first] : 0;
    while (last + 1 < numbers.size() && numbers[last + 1] - numbers[last] == stride) ++last;
    if (stride != 1 && last - first < 4) last = first;
    text += fmt::format("{}{}", first == 0 ? "" : ",", numbers[first]);
    if (last > first) text += fmt::format("-{}{}", numbers[last], stride == 1 ? "" : fmt::format("/{}", stride));
  }
  return text;
}

std::string format_utc(WallTime time) {
  const time_t seconds = time.ns / kSecond;
  tm parts{};
  char text[40] = {};
  if (gmtime_r(&seconds, &parts) != nullptr) std::strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S UTC", &parts);
  return text;
}

std::optional<double> parse_quantity(std::string_view text,
                                     std::initializer_list<std::pair<std::string_view, double>> units) {
  const double number = take_number<double>(text).value_or(-1);
  if (number < 0 || !std::isfinite(number)) return std::nullopt;
  if (text.starts_with(' ')) text.remove_prefix(1);
  for (const auto& [name, size] : units) {
    if (text == name || (number == 0 && text.empty())) return number * size;
  }
  return std::nullopt;
}

std::optional<Nanos> parse_span(std::string_view text) {
  const auto span = parse_quantity(
      text, {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}});
  return span ? std::optional(to_nanos(*span)) : std::nullopt;
}

std::optional<WallTime> parse_utc(std::string_view text) {
  constexpr std::int64_t kLastSecond = 9'000'000'000;
  if (const auto count = parse_number<std::int64_t>(text); count && (text.size() == 10 || text.size() == 13)) {
    const std::int64_t millis = *count * (text.size() == 10 ? 1000 : 1);
    return millis > 0 && millis / 1000 < kLastSecond ? std::optional(WallTime{millis * kMillisecond}) : std::nullopt;
  }
  std::string spelled(text);
  std::ranges::transform(spelled, spelled.begin(), [](unsigned char c) { return c == '/' ? '-' : std::toupper(c); });
  if (spelled.ends_with("UTC") || spelled.ends_with("GMT")) spelled.resize(spelled.size() - 3);
  std::ranges::replace(spelled, 'T', ' ');
  tm parts{};
  const char* rest = spelled.find('-') == 4 ? strptime(spelled.c_str(), "%Y-%m-%d", &parts) : nullptr;
  if (rest == nullptr) return std::nullopt;
  const auto take = [&](const char* format) {
    tm more = parts;
    if (const char* end = strptime(rest, format, &more)) std::tie(rest, parts) = std::tie(end, more);
  };
  take(" %H:%M");
  take(":%S");
  Nanos fraction = 0;
  if (*rest == '.') {
    for (Nanos unit = kSecond; std::isdigit(static_cast<unsigned char>(*++rest)) != 0;)
      fraction += (*rest - '0') * (unit /= 10);
  }
  take(" %z");
  take(" ");
  const auto [day, zone] = std::pair(parts.tm_mday, parts.tm_gmtoff);
  const std::int64_t seconds = timegm(&parts) - zone;
  if (*rest != 0 || parts.tm_mday != day || seconds <= 0 || seconds >= kLastSecond) return std::nullopt;
  return WallTime{seconds * kSecond + fraction};
}

std::string shell_quoted(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return c < 128 &&
           (std::isalnum(c) != 0 || std::string_view("/._-+,").find(static_cast<char>(c)) != std::string_view::npos);
  };
  if (std::ranges::all_of(text, plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::size_t utf8_length(std::string_view text) {
  rapidjson::MemoryStream bytes(text.data(), text.size());
  unsigned code = 0;
  return rapidjson::UTF8<>::Decode(bytes, &code) ? bytes.Tell() : 0;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, std::max<std::size_t>(length, 1));
    const auto within = [&](std::string_view first, std::string_view last) {
      return character >= first && character <= last;
    };
    if (length == 0 || character.compare(" ") < 0 || within("\x7f", "\xc2\x9f") ||
        within("\xe2\x80\xa8", "\xe2\x80\xae") || within("\xe2\x81\xa6", "\xe2\x81\xa9")) {
      for (const char c : character) out += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      out += character;
    }
    text.remove_prefix(character.size());
  }
  return out;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace nccl_skew
