// What a source can see. The stages ask this, and never which source it is.
#pragma once

#include "nccl_skew/time.h"

namespace nccl_skew {

// Each is true only if it holds for all ranks. All but the first may change during a run.
struct Capabilities {
  // Stamps are raw readings of GPU timers, beside evidence of every clock. Else a profiler has put them on its host's
  // system clock, within kProfilerStampError, and nothing more is known of that clock.
  bool gpu_timers = false;
  // Stamps are taken inside the kernel. Else its time includes its competition with compute for the GPU.
  bool channel_stamps = false;
  // Every stop is a kernel's end. Else proof.h says which are.
  bool true_stops = false;
  // Sizes are NCCL's own. Else they are of each rank's input tensors, which may differ, and zero is unknown.
  bool exact_sizes = false;
  // Sequence numbers count from a communicator's start, so the operations on which NCCL connects are known.
  bool first_operations = false;
  // An operation that was not recorded leaves a hole. Else a wait in one looks like work.
  bool holes = false;
  // Ranks give signs of life, so it is known how long an operation has stood still. Else it is seen at one moment.
  bool heartbeats = false;
  // NCCL's variables, and whether a net plugin is loaded.
  bool settings = false;
  // Arrivals and stops are the GPU's. Else they are put together from what hosts saw, and say nothing of any clock.
  bool measured_times = false;
  // The time from one operation to the next is known, so the run can be replayed.
  bool gaps = false;

  bool operator==(const Capabilities&) const = default;
  // What can be relied on of the two together.
  Capabilities operator&(const Capabilities& other) const {
    return {gpu_timers && other.gpu_timers,
            channel_stamps && other.channel_stamps,
            true_stops && other.true_stops,
            exact_sizes && other.exact_sizes,
            first_operations && other.first_operations,
            holes && other.holes,
            heartbeats && other.heartbeats,
            settings && other.settings,
            measured_times && other.measured_times,
            gaps && other.gaps};
  }
};

// CUPTI's conversion of GPU stamps to host time has been seen 16 µs outside causal limits.
inline constexpr double kProfilerStampError = 16 * kMicrosecond;

}  // namespace nccl_skew
