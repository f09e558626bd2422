// Numbers and names as people read them.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew {

// Three significant digits and a unit: "41.2 ms".
std::string format_duration(double nanoseconds);
std::string format_duration(auto nanoseconds) { return format_duration(static_cast<double>(nanoseconds)); }
// "79.8 to 80.3 ms"; an open end gives "at least" or "at most".
std::string format_span(double lower, double upper);
std::string format_share(double fraction);
// "30", "1.5", "0.0012"
std::string format_hours(double hours);
// "1 rank", "7 ranks"
std::string format_count(std::uint64_t count, std::string_view noun);
// "0000000000005eed"
std::string format_id(std::uint64_t id);
// "2.28.9"
std::string format_release(int nccl_version);
// "1,204"
std::string format_thousands(std::int64_t number);
// "0-3,8,16-64/8", cut short after a few runs.
std::string format_ranges(std::vector<std::int64_t> numbers);
// Adds an item to a list in words.
inline void list_item(std::string& list, std::string_view item, std::string_view separator = ", ") {
  list.append(list.empty() ? "" : separator).append(item);
}

// The first `most` items. `rest` stands for any others, with {} for their number.
template <class Describe = std::identity>
std::string list_some(const auto& items, std::size_t most, std::string_view separator, std::string_view rest,
                      Describe describe = {}) {
  std::string list;
  for (std::size_t count = 0; const auto& item : items) {
    if (count++ == most) return list + fmt::format(fmt::runtime(rest), items.size() - most);
    list.append(count > 1 ? separator : "").append(describe(item));
  }
  return list;
}

// A number that is not negative, and one of the units, in their smallest. Zero needs no unit.
std::optional<double> parse_quantity(std::string_view text,
                                     std::initializer_list<std::pair<std::string_view, double>> units);
// "50us", "1.5 s"
std::optional<Nanos> parse_span(std::string_view text);

std::string format_utc(WallTime time);
// A date with or without a time and a zone, as Prometheus, Grafana and we write them, or Unix time in s or ms.
std::optional<WallTime> parse_utc(std::string_view text);

// One word for a POSIX shell.
std::string shell_quoted(std::string_view text);

// The length of the valid UTF-8 sequence that starts `text`, or 0.
std::size_t utf8_length(std::string_view text);
// Control characters, direction overrides and invalid bytes become visible escapes, so a name cannot drive a terminal.
std::string printable(std::string_view text);

inline const char* confidence_of(bool proven) { return proven ? "proven" : "likely"; }

// Without any of these characters at its end.
auto trim_end(const auto& text, std::string_view characters) {
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

// Of ASCII.
std::string lower_case(std::string_view text);

}  // namespace nccl_skew
