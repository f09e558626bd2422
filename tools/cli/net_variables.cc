#include "net_variables.h"

#include <cstdlib>
#include <optional>
#include <sstream>

#include "nccl_skew/file.h"

namespace nccl_skew::cli {
namespace {

// As NCCL finds it: in the environment, else in the user's file, else in the system's. A file's first line wins.
std::optional<std::string> site_setting() {
  constexpr std::string_view kAssignment = "NCCL_NET_PLUGIN=";
  if (const char* value = std::getenv("NCCL_NET_PLUGIN")) return value;
  const std::string chosen = environment("NCCL_CONF_FILE");
  for (const std::string& path :
       {chosen.empty() ? environment("HOME") + "/.nccl.conf" : chosen, std::string("/etc/nccl.conf")}) {
    std::istringstream lines(read_small_file(path));
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(kAssignment)) return line.substr(kAssignment.size());
    }
  }
  return std::nullopt;
}

}  // namespace

Variables net_variables() {
  const std::optional<std::string> site = site_setting();
  if (!site) return {{"NCCL_NET_PLUGIN", "skew"}};
  const std::string first = site->substr(0, site->find(','));
  if (first == "skew" || first.ends_with("libnccl-net-skew.so")) {
    const std::string wrapped = environment("NCCL_SKEW_NET");
    if (wrapped.empty()) return {{"NCCL_NET_PLUGIN", *site}};
    return {{"NCCL_SKEW_NET", wrapped}, {"NCCL_NET_PLUGIN", *site}};
  }
  // The rest of a list stays with NCCL as well, for a fallback whose interfaces the wrapper cannot switch to.
  return {{"NCCL_SKEW_NET", site->empty() ? "none" : *site}, {"NCCL_NET_PLUGIN", "skew" + site->substr(first.size())}};
}

}  // namespace nccl_skew::cli
