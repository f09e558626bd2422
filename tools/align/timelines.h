// Each host's and GPU's own timeline during a segment, before hosts are compared.
#pragma once

#include <optional>

#include "align/host_clock.h"
#include "align/timer_map.h"
#include "model/segment.h"

namespace nccl_skew {

// CUPTI's conversion of GPU stamps to host time has been seen 16 µs outside causal limits.
inline constexpr double kImportedStampError = 16 * kMicrosecond;

struct Timelines {
  double begin = 0;  // of the segment, in rough time: a host's raw time after its origin
  double end = 0;
  std::vector<std::optional<TimerMap>> timers;  // by rank
  std::vector<std::vector<TimerPiece>> pieces;  // by rank, without their samples
  std::vector<HostClock> clocks;                // by host
  std::vector<bool> hosts_present;
  std::vector<bool> from_cupti;  // by rank: some of its stamps were made from times on its host's clock
};

// Fits each timer and host clock, gives visits and wires their rough times, and sets aside stamps that do not fit
// between their own launch and callback.
Timelines build_timelines(const Job& job, const std::vector<RawTime>& origins, const Evidence& evidence,
                          Segment& segment);

}  // namespace nccl_skew
