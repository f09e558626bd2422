#include "host_list.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "format.h"
#include "nccl_skew/number.h"
#include "util/error.h"
#include "util/lists.h"

namespace nccl_skew {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kMaxDigits = 9;
constexpr std::string_view kSeparators = ", \t\r\n";
constexpr std::size_t kMaxHosts = 1 << 20;

bool is_number(std::string_view text) {
  return !text.empty() && text.size() <= kMaxDigits && text.find_first_not_of(kDigits) == std::string_view::npos;
}

// A range is padded to the width of its first number.
std::string padded(std::size_t number, std::size_t width) { return fmt::format("{:0{}}", number, width); }

std::string compress_numbers(const std::set<std::pair<std::size_t, std::string>>& numbers) {
  std::string text;
  for (auto first = numbers.begin(), next = first; first != numbers.end(); first = next) {
    auto last = first;
    for (++next;
         next != numbers.end() && next->second == padded(*parse_number<std::size_t>(last->second) + 1, first->first);
         ++next)
      last = next;
    list_item(text, first->second + (last == first ? "" : "-" + last->second), ",");
  }
  return numbers.size() == 1 ? text : "[" + text + "]";
}

// The first and last numbers of "03-05" or "7", and their width.
struct Range {
  std::size_t first;
  std::size_t last;
  std::size_t width;
};

std::vector<Range> parse_ranges(std::string_view text) {
  std::vector<Range> ranges;
  for (std::size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != std::string_view::npos;) {
    const std::string_view item = text.substr(at, text.find_first_of(kSeparators, at) - at);
    at += item.size();
    const std::string_view first = item.substr(0, item.find('-'));
    const std::string_view last = item.substr(item.find('-') + 1);
    if (!is_number(first) || !is_number(last))
      throw Error("\"{}\" is not a number or a range such as 01-16", item.substr(0, 40));
    ranges.push_back({*parse_number<std::size_t>(first), *parse_number<std::size_t>(last), first.size()});
    if (ranges.back().last < ranges.back().first) throw Error("the range {} runs backwards", item);
  }
  if (ranges.empty()) throw Error("a host list has empty brackets");
  return ranges;
}

void check_count(std::size_t count) {
  if (count > kMaxHosts) throw Error("more than the limit of 1,048,576 names");
}

// Each of `stems`, followed by each of the numbers.
std::vector<std::string> numbered(const std::vector<std::string>& stems, const std::vector<Range>& ranges,
                                  std::size_t count) {
  for (const Range& range : ranges) check_count(count += (range.last - range.first + 1) * stems.size());
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const auto& [first, last, width] : ranges) {
      for (std::size_t number = first; number <= last; ++number) names.push_back(stem + padded(number, width));
    }
  }
  return names;
}

}  // namespace

bool is_plain_name(std::string_view name) {
  const auto alphanumeric = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= 253 && alphanumeric(name.front()) &&
         std::ranges::all_of(name, [&](char c) { return alphanumeric(c) || c == '.' || c == '-' || c == '_'; });
}

std::string host_name() {
  std::array<char, kMaxNameLength + 1> name{};
  gethostname(name.data(), kMaxNameLength);
  return name.data();
}

std::string short_name(const std::string& name) {
  return name.find_first_not_of("0123456789.") == std::string::npos ? name : name.substr(0, name.find('.'));
}

HostNames::HostNames(const std::vector<std::string>& names) {
  for (const std::string& name : names) by_short_name_.emplace(lower_case(short_name(name)), name);
}

// Two names with different domains are two hosts.
std::string HostNames::spelling_of(const std::string& name) const {
  std::optional<std::string> found;
  const auto [first, end] = by_short_name_.equal_range(lower_case(short_name(name)));
  for (auto alike = first; alike != end; ++alike) {
    const std::string& known = alike->second;
    if (known == name) return name;
    if (!found && (short_name(name) == name || short_name(known) == known || lower_case(name) == lower_case(known)))
      found = known;
  }
  return found.value_or(name);
}

std::string compress_hosts(const std::vector<std::string>& names) {
  std::set<std::string> items;
  std::map<std::string, std::set<std::pair<std::size_t, std::string>>> numbered;  // by prefix: width and digits
  for (const std::string& name : names) {
    const std::size_t end = name.find_last_not_of(kDigits) + 1;
    const std::string number = name.substr(end);
    if (end > 0 && is_number(number)) {
      numbered[name.substr(0, end)].emplace(number.size(), number);
    } else {
      items.insert(name);
    }
  }
  for (const auto& [prefix, numbers] : numbered) items.insert(prefix + compress_numbers(numbers));
  std::string list;
  for (const std::string& item : items) list_item(list, item, ",");
  return list;
}

std::vector<std::string> expand_hosts(std::string_view list, std::size_t others) {
  std::vector<std::string> all;
  std::vector<std::string> stems{""};
  for (std::size_t at = 0; at <= list.size(); ++at) {
    if (stems.front().size() > kMaxNameLength) throw Error("a name is longer than 255 bytes");
    if (at == list.size() || kSeparators.find(list[at]) != std::string_view::npos) {
      if (!stems.front().empty()) append(all, stems);
      check_count(others + all.size());
      stems = {""};
    } else if (list[at] == '[' || list[at] == ']') {
      const std::size_t close = list.find(']', at);
      if (close == std::string_view::npos || close == at) throw Error("a host list has an unmatched bracket");
      stems = numbered(stems, parse_ranges(list.substr(at + 1, close - at - 1)), others + all.size());
      at = close;
    } else {
      for (std::string& stem : stems) stem += list[at];
    }
  }
  return all;
}

}  // namespace nccl_skew
