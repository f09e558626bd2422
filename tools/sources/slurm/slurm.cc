#include "slurm.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "text/format.h"
#include "text/host_list.h"
#include "text/text_file.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{16} << 20;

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
  std::vector<std::string> expand(const std::string& list) {
    std::vector<std::string> names = expand_hosts(list, count_);
    count_ += names.size();
    return names;
  }

  Topology topology_;
  std::set<std::string> defined_;
  std::size_t count_ = 0;
};

std::string read_text(const std::string& path) {
  std::string text;
  try {
    text = TextFile(path).read_all(kMaxBytes);
    if (text.find('\0') != std::string::npos) throw Error("not text");
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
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
