// NCCL's trouble with Broadcast under a profiler. From 2.29 it neither reports nor stamps one, and then looks for later
// operations' stamps in the wrong place, which can hang or crash it. plugin/rings/ mends that in the releases that it
// knows.
//
// NCCL_ALLGATHERV_ENABLE=0 avoids it all, but ranks that disagree on that variable hang or get wrong data. So it is
// never set unless the user asks.
#pragma once

#include <string_view>

#include "nccl_skew/vocabulary.h"

namespace nccl_skew {

inline constexpr const char* kBroadcastVariable = "NCCL_ALLGATHERV_ENABLE";

// The profiler interface's version stands in when NCCL does not tell its own.
inline bool hides_broadcasts(int nccl_version, int profiler_version, std::string_view variable) {
  return variable != "0" && (nccl_version != 0 ? nccl_version >= nccl_release(2, 29) : profiler_version >= 6);
}

// The rig's tests check the rings' place in each of these against its debug information.
inline bool has_known_rings(int nccl_version) {
  return nccl_version >= nccl_release(2, 27) && nccl_version < nccl_release(2, 33);
}

}  // namespace nccl_skew
