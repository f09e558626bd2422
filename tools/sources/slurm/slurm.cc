#include "slurm.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <span>
#include <sstream>

#include "nccl_skew/file.h"
#include "switches.h"
#include "text/format.h"
#include "text/host_list.h"
#include "text/text_file.h"
#include "util/error.h"

namespace nccl_skew {

namespace {

constexpr std::size_t kMaxBytes = std::size_t{16} << 20;

std::string read_text(const std::string& path) {
  std::string text = naming(path, [&] { return TextFile(path).read_all(kMaxBytes); });
  if (text.find('\0') != std::string::npos) throw Error(path + ": not text");
  // A line that was pasted from a web page may have no-break spaces.
  for (std::size_t at = 0; (at = text.find("\xc2\xa0", at)) != std::string::npos;) text[at] = text[at + 1] = ' ';
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text + '\n';
}

// Names are of any case, and unknown ones, such as LinkSpeed, are passed over.
void take_setting(const std::string& line, Switches& switches) {
  std::string joined;
  for (const char c : line) {
    if (c == '=') joined.resize(joined.find_last_not_of(" \t") + 1);
    const bool pads_value = joined.ends_with('=') && (c == ' ' || c == '\t');
    if (c != '"' && !pads_value) joined += c;
  }
  std::map<std::string, std::string> values;
  std::istringstream words(joined);
  for (std::string word; words >> word;) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) throw Error("\"{}\" is not NAME=VALUE", word.substr(0, 40));
    values[lower_case(word.substr(0, equals))] = word.substr(equals + 1);
  }
  const std::string own = values.contains("switchname") ? values["switchname"] : values["blockname"];
  if (own.empty() && (values.contains("nodes") || values.contains("switches")))
    throw Error("there is no SwitchName or BlockName");
  if (!own.empty()) switches.add(own, values["nodes"], values["switches"]);
}

class ConfReader {
 public:
  ConfReader(const std::string& path, Switches& switches)
      : folder_(std::filesystem::path(path).parent_path()), switches_(switches) {}

  // NOLINTNEXTLINE(misc-no-recursion): `include` limits the depth
  void read(const std::string& path, const std::string& text, int depth) {
    std::istringstream lines(text + '\n');
    std::string pending;  // a backslash continues a line
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
      ++number;
      line.resize(std::min(line.find('#'), line.size()));
      pending += trim_end(line, " \t\r");
      if (pending.ends_with('\\')) {
        pending.pop_back();
        continue;
      }
      naming(fmt::format("{}: line {}", path, number), [&] {
        std::string word;
        std::string name;
        std::istringstream(pending) >> word >> name;
        lower_case(word) == "include" ? include(name, depth + 1) : take_setting(pending, switches_);
      });
      pending.clear();
    }
  }

 private:
  // As in Slurm, a relative path is from the first file's folder, and %c is the cluster's name.
  // NOLINTNEXTLINE(misc-no-recursion)
  void include(std::string name, int depth) {
    constexpr int kDeepest = 8;
    constexpr std::size_t kLeastWeight = 1 << 10;
    if (depth > kDeepest) throw Error("files include each other more than 8 deep");
    if (const std::size_t mark = name.find("%c"); mark != std::string::npos) {
      if (environment("SLURM_CLUSTER_NAME").empty()) throw Error("set SLURM_CLUSTER_NAME for the %c in " + name);
      name.replace(mark, 2, environment("SLURM_CLUSTER_NAME"));
    }
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    glob((folder_ / name).c_str(), GLOB_NOCHECK, nullptr, &found);  // NOLINT(concurrency-mt-unsafe): it has no ~
    for (const std::string path : std::span(found.gl_pathv, found.gl_pathc)) {
      if (std::error_code error; !std::filesystem::is_regular_file(path, error))
        throw Error(path + ": there is no such file");
      const std::string text = read_text(path);
      included_ += std::max(text.size(), kLeastWeight);
      if (included_ > kMaxBytes) throw Error("the included files are beyond the limit of 16 MiB");
      read(path, text, depth);
    }
  }

  const std::filesystem::path folder_;
  Switches& switches_;
  std::size_t included_ = 0;
};

bool is_yaml(const std::string& text) {
  std::size_t at = text.find_first_not_of(" \t\r\n");
  while (at != std::string::npos && text[at] == '#') at = text.find_first_not_of(" \t\r\n", text.find('\n', at));
  return at != std::string::npos && (text[at] == '-' || text[at] == '[' || text[at] == '%');
}

}  // namespace

std::vector<std::string> Switches::expand(const std::string& list) {
  std::vector<std::string> names = expand_hosts(list, count_);
  count_ += names.size();
  return names;
}

void Switches::add(const std::string& name, const std::string& nodes, const std::string& children) {
  if (name.size() > kMaxNameLength) throw Error("a name is longer than 255 bytes");
  if (!defined_.insert(name).second) throw Error(name + " is defined twice");
  for (const std::string& node : expand(nodes)) topology_.leaves[node].push_back(name);
  for (const std::string& child : expand(children)) topology_.parents[child].push_back(name);
}

Topology read_topology(const std::string& path) {
  const std::string text = read_text(path);
  Switches switches;
  is_yaml(text) ? naming(path, [&] { read_topology_yaml(text, switches); })
                : ConfReader(path, switches).read(path, text, 0);
  Topology topology = std::move(switches).result();
  if (topology.leaves.empty())
    throw Error(path + ": no switch has Nodes; is this Slurm's topology.conf or topology.yaml?");
  return topology;
}

}  // namespace nccl_skew
