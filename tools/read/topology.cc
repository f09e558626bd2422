#include "read/topology.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "model/error.h"
#include "model/format.h"
#include "nccl_skew/file.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxNames = 1 << 20;  // in the whole file
constexpr std::size_t kMaxNameLength = 255;

using Names = std::vector<std::string>;

std::uint32_t number_of(std::string_view digits, std::string_view range) {
  std::uint32_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || digits.size() > 9)
    throw Error(fmt::format("\"{}\" is not a number or a range such as 01-16", range.substr(0, 40)));
  return value;
}

class Parser {
 public:
  // Names are of any case, and unknown ones, such as LinkSpeed, are passed over.
  void take(const std::string& line) {
    std::map<std::string, std::string> values;
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      const std::size_t equals = word.find('=');
      if (equals == std::string::npos) throw Error(fmt::format("\"{}\" is not NAME=VALUE", word.substr(0, 40)));
      std::string name = word.substr(0, equals);
      name = lower_case(name);
      std::erase(values[name] = word.substr(equals + 1), '"');
    }
    const std::string own = values.contains("switchname") ? values["switchname"] : values["blockname"];
    if (own.empty() && (values.contains("nodes") || values.contains("switches")))
      throw Error("there is no SwitchName or BlockName");
    if (own.size() > kMaxNameLength) throw Error("a name is longer than 255 bytes");
    if (!own.empty() && !defined_.insert(own).second) throw Error(own + " is defined twice");
    for (const std::string& node : expand(values["nodes"])) topology_.leaves[node].push_back(own);
    for (const std::string& child : expand(values["switches"])) topology_.parents[child].push_back(own);
  }

  Topology result() { return std::move(topology_); }

 private:
  // Each of `stems`, followed by each number of "1,03-05".
  Names numbered(const Names& stems, const std::string& ranges) const {
    Names names;
    std::istringstream items(ranges + ",");
    for (std::string item; std::getline(items, item, ',');) {
      const std::string low = item.substr(0, item.find('-'));
      const std::size_t first = number_of(low, item);
      const std::size_t last = low == item ? first : number_of(item.substr(low.size() + 1), item);
      if (last < first) throw Error(fmt::format("the range {} runs backwards", item));
      if (count_ + names.size() + (last - first + 1) * stems.size() > kMaxNames)
        throw Error("more than the limit of 1,048,576 names");
      for (const std::string& stem : stems) {
        for (std::size_t number = first; number <= last; ++number)
          names.push_back(fmt::format("{}{:0{}}", stem, number, low.size()));
      }
    }
    return names;
  }

  // Slurm's host lists: "a[1-3],r[1-2]n[01-08]".
  Names expand(const std::string& list) {
    Names all;
    Names stems{""};
    for (std::size_t at = 0; at <= list.size(); ++at) {
      if (stems.front().size() > kMaxNameLength) throw Error("a name is longer than 255 bytes");
      if (at == list.size() || list[at] == ',') {
        if (!stems.front().empty()) all.insert(all.end(), stems.begin(), stems.end());
        if (!stems.front().empty()) count_ += stems.size();
        if (count_ > kMaxNames) throw Error("more than the limit of 1,048,576 names");
        stems = {""};
      } else if (list[at] == '[' || list[at] == ']') {
        const std::size_t close = list.find(']', at);
        if (close == std::string::npos || close == at) throw Error("a host list has an unmatched bracket");
        stems = numbered(stems, list.substr(at + 1, close - at - 1));
        at = close;
      } else {
        for (std::string& stem : stems) stem += list[at];
      }
    }
    return all;
  }

  Topology topology_;
  std::set<std::string> defined_;
  std::size_t count_ = 0;
};

std::string read_text(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) throw Error(path + ": a folder, not a topology.conf");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(fmt::format("{}: {}", path, error_text(errno)));
  std::string text;
  for (char block[4096]; text.size() <= kMaxBytes && file.read(block, sizeof block).gcount() > 0;)
    text.append(block, static_cast<std::size_t>(file.gcount()));
  if (text.size() > kMaxBytes) throw Error(path + ": larger than the limit of 16 MiB");
  if (text.find('\0') != std::string::npos) throw Error(path + ": not text in ASCII or UTF-8");
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  // A line that was pasted from a web page may have no-break spaces.
  for (std::size_t at = 0; (at = text.find("\xc2\xa0", at)) != std::string::npos;) text[at] = text[at + 1] = ' ';
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
  return text + '\n';
}

}  // namespace

Topology read_topology(const std::string& path) {
  std::istringstream lines(read_text(path) + '\n');
  Parser parser;
  std::string pending;  // a backslash continues a line
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line.resize(std::min(line.find('#'), line.size()));
    pending += line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (pending.ends_with('\\')) {
      pending.pop_back();
      continue;
    }
    try {
      parser.take(pending);
    } catch (const Error& error) {
      throw Error(fmt::format("{}: line {}: {}", path, number, error.what()));
    }
    pending.clear();
  }
  Topology topology = parser.result();
  if (topology.leaves.empty()) throw Error(path + ": no switch has Nodes; is this Slurm's topology.conf?");
  return topology;
}

}  // namespace nccl_skew
