// The site's own net plugin, which NCCL_NET_PLUGIN=skew displaces and so has to pass on.
#pragma once

#include <string_view>

namespace nccl_skew::plugin {

inline bool names_own_net_plugin(std::string_view name) {
  return name == "skew" || name.ends_with("libnccl-net-skew.so");
}

// The first of NCCL_SKEW_NET's comma list that is a net plugin, else libnccl-net.so, else null. Opened once.
void* site_library();

}  // namespace nccl_skew::plugin
