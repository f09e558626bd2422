#include "net_variables.h"

#include "doctor/doctor.h"
#include "nccl_skew/file.h"

namespace nccl_skew::cli {

Variables net_variables() {
  const auto [site, file, set] = doctor::nccl_variable("NCCL_NET_PLUGIN");
  if (!set) return {{"NCCL_NET_PLUGIN", "skew"}};
  const std::string first = site.substr(0, site.find(','));
  if (first == "skew" || first.ends_with("libnccl-net-skew.so")) {
    const std::string wrapped = environment("NCCL_SKEW_NET");
    if (wrapped.empty()) return {{"NCCL_NET_PLUGIN", site}};
    return {{"NCCL_SKEW_NET", wrapped}, {"NCCL_NET_PLUGIN", site}};
  }
  // The rest of a list stays with NCCL as well, for a fallback whose interfaces the wrapper cannot switch to.
  return {{"NCCL_SKEW_NET", site.empty() ? "none" : site}, {"NCCL_NET_PLUGIN", "skew" + site.substr(first.size())}};
}

}  // namespace nccl_skew::cli
