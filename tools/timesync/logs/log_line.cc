#include "log_line.h"

#include <chrono>

#include "nccl_skew/number.h"

namespace nccl_skew::timesync {
namespace {

constexpr std::string_view kSpaces = " \t";
constexpr std::string_view kDigits = "0123456789";
constexpr Nanos kDay = 86400 * kSecond;

bool all_digits(std::string_view text) { return !text.empty() && text.find_first_not_of(kDigits) == kNowhere; }

template <class Number>
std::optional<Number> parse_whole(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return nccl_skew::parse_number<Number>(text);
}

// Whether `text` starts like `shape`, in which 9 stands for a digit.
bool shaped(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() && std::equal(shape.begin(), shape.end(), text.begin(), [](char want, char got) {
           return want == '9' ? got >= '0' && got <= '9' : want == got;
         });
}

int number_at(std::string_view text, std::size_t at, std::size_t size) {
  return parse_whole<int>(text.substr(at, size)).value_or(0);
}

std::optional<Nanos> start_of_day(int year, int month, int day) {
  const std::chrono::year_month_day date{std::chrono::year(year), std::chrono::month(month), std::chrono::day(day)};
  if (!date.ok() || year < 1969 || year > 2099) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() * kDay;
}

std::optional<Nanos> take_time_of_day(std::string_view& text) {
  if (!shaped(text, "99:99:99")) return std::nullopt;
  const std::size_t end = shaped(text.substr(8), ".9") ? std::min(text.find_first_not_of(kDigits, 9), text.size()) : 8;
  const Nanos time = (number_at(text, 0, 2) * 60 + number_at(text, 3, 2)) * 60 * kSecond +
                     parse_seconds(text.substr(6, end - 6)).value_or(0);
  text.remove_prefix(end);
  return time;
}

std::optional<Date> take_iso_date(std::string_view& text) {
  if (!shaped(text, "9999-99-99T") && !shaped(text, "9999-99-99 ")) return std::nullopt;
  std::string_view rest = text.substr(11);
  const auto day = start_of_day(number_at(text, 0, 4), number_at(text, 5, 2), number_at(text, 8, 2));
  const auto time = take_time_of_day(rest);
  if (!day || !time) return std::nullopt;
  Date date{*day + *time};
  const std::string_view zone = rest.substr(std::min<std::size_t>(rest.size(), 1));
  if ((rest.starts_with('+') || rest.starts_with('-')) && (shaped(zone, "99:99") || shaped(zone, "9999"))) {
    const std::size_t minutes = zone[2] == ':' ? 3 : 2;
    date.ns -= (rest[0] == '-' ? -60 : 60) * kSecond * (number_at(zone, 0, 2) * 60 + number_at(zone, minutes, 2));
    rest = zone.substr(minutes + 2);
  } else if (rest.starts_with('Z')) {
    rest = zone;
  } else {
    date.zoned = false;
  }
  text = rest;
  return date;
}

std::optional<Date> take_syslog_date(std::string_view& text, WallTime written) {
  constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";
  Words words(text);
  const std::string_view name = words.next();
  const std::size_t month = name.size() == 3 ? kMonths.find(name) : kNowhere;
  if (month == kNowhere || month % 3 != 0) return std::nullopt;
  const Nanos day = words.integer().value_or(0);
  std::string_view rest = words.rest();
  const auto time = take_time_of_day(rest);
  if (day < 1 || day > 31 || !time) return std::nullopt;
  text = rest;
  const int last_year = 1971 + static_cast<int>(as_real(written.ns) / kDay / 365.25);
  for (int year = last_year; year > last_year - 9; --year) {  // as far back as a 29th of February may be
    const auto start = start_of_day(year, static_cast<int>(month / 3) + 1, static_cast<int>(day));
    if (start && *start - 2 * kDay <= written.ns) return Date{*start + *time, false};
  }
  return std::nullopt;
}

// Where linuxptp's "[seconds.milliseconds]" starts, also with fewer decimals. The kernel's stamps have six decimals.
std::size_t find_uptime(std::string_view text) {
  for (std::size_t at = text.find('['); at != kNowhere; at = text.find('[', at + 1)) {
    const std::size_t dot = text.find_first_not_of(kDigits, at + 1);
    const auto ends_as = [&](const char* shape) { return shaped(text.substr(dot), shape); };
    if (dot != kNowhere && dot > at + 1 && (ends_as(".999]") || ends_as(".99]") || ends_as(".9]"))) return at;
  }
  return kNowhere;
}

bool is_name(std::string_view word, std::string_view program) {
  return !word.empty() && word != program && word.find_first_of("[=\" \t") == kNowhere;
}

// What a logging system puts before the message: a date, a host, and a name with a pid.
void read_head(std::string_view head, WallTime written, LogLine& line) {
  if (head.starts_with('<') && head.find('>') <= 4) {  // a priority, as syslog sends it, and RFC 5424's version
    head.remove_prefix(head.find('>') + 1);
    if (head.starts_with("1 ")) head.remove_prefix(2);
  }
  if (head.starts_with('[') && head.find(']') != kNowhere) head.remove_prefix(head.find(']') + 1);
  line.date = take_date(head, written);
  // pdsh and clush put "host:" before every line, and grep the file's name.
  const std::string_view prefix = head.substr(0, head.find(':'));
  if (!line.date && prefix.size() < head.size() && is_name(prefix, line.program)) {
    line.host = prefix;
    head.remove_prefix(prefix.size() + 1);
    line.date = take_date(head, written);
  }
  Words words(head);
  std::string_view word = words.next();
  // A container's log says which stream.
  if (is_name(word, line.program) && !word.ends_with(':') && word != "stdout" && word != "stderr") line.host = word;
  for (; !word.empty() && line.pid.empty(); word = words.next()) {
    const std::size_t open = word.find('[');
    const std::string_view inside = open == kNowhere ? "" : word.substr(open + 1, word.find(']', open) - open - 1);
    if (all_digits(inside)) line.pid = inside;
  }
}

}  // namespace

std::string_view Words::rest() const { return rest_.substr(std::min(rest_.find_first_not_of(kSpaces), rest_.size())); }

std::string_view Words::next() {
  const auto space = [](char c) { return c == ' ' || c == '\t'; };
  const auto* const begin = std::find_if_not(rest_.begin(), rest_.end(), space);
  const auto* const end = std::find_if(begin, rest_.end(), space);
  rest_ = {end, rest_.end()};
  return {begin, end};
}

bool Words::take(std::string_view word) {
  Words ahead = *this;
  if (ahead.next() != word) return false;
  *this = ahead;
  return true;
}

std::optional<Nanos> Words::integer() {
  Words ahead = *this;
  const auto value = parse_whole<Nanos>(ahead.next());
  if (value) *this = ahead;
  return value;
}

std::optional<double> Words::real() {
  Words ahead = *this;
  const auto value = parse_whole<double>(ahead.next());
  if (!value || !(std::abs(*value) < 1e19)) return std::nullopt;
  *this = ahead;
  return value;
}

std::optional<Nanos> parse_seconds(std::string_view text) {
  constexpr Nanos kLatest = 4'102'444'800;  // the year 2100, which keeps every sum of two within 64 bits
  const std::size_t dot = std::min(text.find('.'), text.size());
  const std::string_view fraction = text.substr(std::min(dot + 1, text.size()));
  const auto seconds = all_digits(text.substr(0, dot)) ? parse_whole<Nanos>(text.substr(0, dot)) : std::nullopt;
  if (!seconds || *seconds > kLatest || (dot < text.size() && !all_digits(fraction))) return std::nullopt;
  Nanos time = *seconds;
  for (std::size_t i = 0; i < 9; ++i) time = time * 10 + (i < fraction.size() ? fraction[i] - '0' : 0);
  return time;
}

std::optional<Date> take_date(std::string_view& text, WallTime written) {
  text = Words(text).rest();
  if (auto date = take_iso_date(text)) return date;
  if (auto date = take_syslog_date(text, written)) return date;
  Words words(text);
  const std::string_view first = words.next();
  std::string_view rest = words.rest();
  if (const auto seconds = shaped(first, "9999999999") ? parse_seconds(first) : std::nullopt) {
    text = rest;
    return Date{*seconds};
  }
  // journalctl -o short-full: a weekday, the date, and the zone's name.
  std::optional<Date> date = first.size() == 3 ? take_iso_date(rest) : std::nullopt;
  if (date) {
    words = Words(rest);
    date->zoned = words.next() == "UTC";
    text = words.rest();
  }
  return date;
}

std::optional<LogLine> split_line(std::string_view text, WallTime written) {
  LogLine line;
  if (const std::size_t stamp = find_uptime(text); stamp != kNowhere) {
    const std::size_t close = text.find(']', stamp);
    const std::string_view head = text.substr(0, stamp);
    std::size_t last = 0;  // the host's name may hold a program's
    for (const std::string_view program : {"ptp4l", "phc2sys", "ts2phc", "synce4l"}) {
      const std::size_t at = head.rfind(program);
      if (at == kNowhere || at < last) continue;
      last = at;
      line.program = program;
    }
    line.uptime = parse_seconds(text.substr(stamp + 1, close - stamp - 1));
    line.message = Words(text.substr(close + (text.substr(close).starts_with("]:") ? 2 : 1))).rest();
    read_head(head, written, line);
    return line.uptime ? std::optional(line) : std::nullopt;
  }
  const std::size_t name = std::min(text.find("chronyd["), text.find("chronyd:"));
  const std::size_t colon = name == kNowhere ? kNowhere : text.find(": ", name);
  if (colon != kNowhere) {
    line.program = "chronyd";
    line.message = text.substr(colon + 2);
    read_head(text.substr(0, colon + 1), written, line);
    if (const auto own = take_date(line.message, written)) line.date = own;
  } else {
    // chrony's own files, its standard error, or chronyc's CSV.
    line.message = text;
    line.date = take_date(line.message, written);
  }
  line.message = Words(line.message).rest();
  return line.date || line.message.find(',') == 8 ? std::optional(line) : std::nullopt;
}

}  // namespace nccl_skew::timesync
