// NCCL's trouble with Broadcast under a profiler.
//
// NCCL_ALLGATHERV_ENABLE=0 avoids it, but ranks that disagree on that variable hang or get wrong data. So the plugin
// never sets it: only something that knows that it starts every rank may.
#pragma once

#include <string>
#include <string_view>

#include "nccl_skew/vocabulary.h"

namespace nccl_skew {

inline constexpr const char* kBroadcastVariable = "NCCL_ALLGATHERV_ENABLE";

enum class BroadcastFault {
  kNone,
  kUnrecorded,  // 2.29 and 2.30 announce no Broadcast
  kHangs,       // there, one that follows a send to self leaves NCCL waiting for a stamp that never comes
  kCrashes,     // later, with GPU stamps on, a Broadcast also misplaces stamps and can crash NCCL's profiler thread
};

// The profiler interface's version stands in when NCCL does not tell its own.
inline BroadcastFault broadcast_fault(int nccl_version, int profiler_version, std::string_view variable) {
  if (variable == "0") return BroadcastFault::kNone;
  if (nccl_version >= nccl_release(2, 31) || (nccl_version == 0 && profiler_version >= 7))
    return BroadcastFault::kCrashes;
  if (nccl_version >= nccl_release(2, 29) || (nccl_version == 0 && profiler_version == 6))
    return BroadcastFault::kUnrecorded;
  return BroadcastFault::kNone;
}

inline std::string describe(BroadcastFault fault) {
  std::string text =
      fault == BroadcastFault::kHangs
          ? "GPU stamps are off from here, since with them a Broadcast after an all-to-all can hang this NCCL"
      : fault == BroadcastFault::kCrashes ? "GPU stamps are off, since with them a Broadcast can crash this NCCL"
                                          : "this NCCL does not report broadcasts, so they go unrecorded";
  text.append("; add `export ").append(kBroadcastVariable).append("=0` for every rank of the job");
  return text;
}

}  // namespace nccl_skew
