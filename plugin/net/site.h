// The site's own net plugin, which NCCL_NET_PLUGIN=skew displaces and so has to pass on.
#pragma once

#include <string_view>

namespace nccl_skew::plugin {

inline bool names_own_net_plugin(std::string_view name) {
  return name == "skew" || name.ends_with("libnccl-net-skew.so");
}

// Whether there is one: the first of NCCL_SKEW_NET's comma list that is a net plugin, else libnccl-net.so.
// The first call opens them all.
bool has_site_library();

// Its symbol, or null.
void* site_symbol(const char* name);

// Whether the list goes on after it.
bool has_next_site_library();

// It failed to initialise, so as NCCL would, the next of the list takes its place. Returns that one's `network`
// symbol, or null if NCCL has already been given something that the next does not match.
void* pass_to_next_site_library(const char* network);

}  // namespace nccl_skew::plugin
