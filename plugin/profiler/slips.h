// Notices when NCCL's count of a communicator's works is about to part from its kernels', and diverts its rings in
// time. rings/rings.h describes the fault. NCCL makes one communicator's calls one at a time, and likewise its
// announcements, but a graph's replay may be announced during a call.
#pragma once

#include "record/recorder.h"

namespace nccl_skew::plugin {

// For a call, or for an operation that NCCL has not begun to poll for. False if the rings cannot be diverted.
bool slip(CommunicatorSlot& slot);

// An unstamped work is coming. Unless the rings can be diverted, stamps are switched off for the process.
void note_hole(Recorder& recorder, CommunicatorSlot& slot);

// Before 2.31 a replay counts on the host only if the communicator's last call was captured.
inline void note_capture(const Recorder& recorder, CommunicatorSlot& slot, bool captured) {
  if (captured) slot.captured.store(true, std::memory_order_relaxed);
  if (!slot.captured.load(std::memory_order_relaxed) || recorder.nccl().stamp_thread) return;
  // A second profiler keeps NCCL's stamps for as long as they are right.
  if (!captured || !recorder.nccl().chained) slip(slot);
}

// For the first operation to be announced after a slip. `first` is the ordinal of its kernel's first.
void divert(Recorder& recorder, CommunicatorSlot& slot, std::uint64_t first);

}  // namespace nccl_skew::plugin
