#include "health/host_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "model/error.h"

namespace nccl_skew::health {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kMaxDigits = 9;
constexpr std::size_t kMaxHosts = 100'000;

bool is_number(std::string_view text) {
  return !text.empty() && text.size() <= kMaxDigits && text.find_first_not_of(kDigits) == std::string_view::npos;
}

// A range is padded to the width of its first number.
std::string padded(long number, std::size_t width) { return fmt::format("{:0{}}", number, width); }

std::string compress_numbers(const std::set<std::pair<std::size_t, std::string>>& numbers) {
  std::string text;
  for (auto first = numbers.begin(), next = first; first != numbers.end(); first = next) {
    auto last = first;
    for (++next; next != numbers.end() && next->second == padded(std::stol(last->second) + 1, first->first); ++next)
      last = next;
    text += (text.empty() ? "" : ",") + first->second + (last == first ? "" : "-" + last->second);
  }
  return numbers.size() == 1 ? text : "[" + text + "]";
}

// At commas and white space outside brackets.
std::vector<std::string_view> split(std::string_view list) {
  std::vector<std::string_view> items;
  bool inside = false;
  for (std::size_t begin = 0, at = 0; at <= list.size(); ++at) {
    const char c = at < list.size() ? list[at] : ',';
    inside = at < list.size() && (c == '[' || (inside && c != ']'));
    if (inside || std::string_view(", \t\r\n").find(c) == std::string_view::npos) continue;
    if (at > begin) items.push_back(list.substr(begin, at - begin));
    begin = at + 1;
  }
  return items;
}

void expand(const std::string& item, std::vector<std::string>& names) {
  const std::size_t open = item.find('[');
  const std::size_t close = item.find(']');
  const auto refuse = [&](const char* why) { return Error(fmt::format("\"{}\" {}", item.substr(0, 300), why)); };
  if (names.size() >= kMaxHosts) throw refuse("is beyond the limit of 100,000 hosts");
  if (open == std::string::npos && is_plain_name(item)) return names.push_back(item);
  const char* malformed = "is not a host's name, or a list such as node[01-04,07]";
  if (open == std::string::npos || close == std::string::npos || close < open + 2 || item.size() > 65536 ||
      std::count(item.begin(), item.end(), '[') > 8)
    throw refuse(malformed);
  for (const std::string_view range : split(std::string_view(item).substr(open + 1, close - open - 1))) {
    const std::string first(range.substr(0, range.find('-')));
    const std::string last(range.substr(range.find('-') + 1));
    if (!is_number(first) || !is_number(last) || std::stol(last) < std::stol(first)) throw refuse(malformed);
    for (long number = std::stol(first); number <= std::stol(last); ++number)
      expand(item.substr(0, open) + padded(number, first.size()) + item.substr(close + 1), names);
  }
}

}  // namespace

bool is_plain_name(std::string_view name) {
  const auto alphanumeric = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= 253 && alphanumeric(name.front()) &&
         std::all_of(name.begin(), name.end(),
                     [&](char c) { return alphanumeric(c) || c == '.' || c == '-' || c == '_'; });
}

std::string short_name(const std::string& name) {
  return name.find_first_not_of("0123456789.") == std::string::npos ? name : name.substr(0, name.find('.'));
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
  for (const std::string& item : items) list += (list.empty() ? "" : ",") + item;
  return list;
}

std::vector<std::string> expand_hosts(std::string_view list) {
  std::vector<std::string> names;
  for (const std::string_view item : split(list)) expand(std::string(item), names);
  return names;
}

}  // namespace nccl_skew::health
