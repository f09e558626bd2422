// Each host's and GPU's own timeline during a segment, before hosts are compared.
#pragma once

#include <optional>

#include "host_clock.h"
#include "parallel/layout.h"
#include "timer_map.h"

namespace nccl_skew {

struct GpuTimeline {
  std::optional<TimerMap> timer;
  std::vector<TimerPiece> jumps;  // without their samples
  bool from_cupti = false;        // some of its stamps were made from times on its host's clock
};

// Of one shard's GPUs and hosts.
struct OwnTimelines {
  ByRank<GpuTimeline> gpus;
  Stretch span;                   // of the segment, in rough time: a host's raw time after its origin
  std::optional<Turn> jump;       // the first operation, in any shard, that follows a jump of a timer
  std::vector<HostClock> clocks;  // by host
  std::vector<bool> hosts_present;
};

// Samples from this far outside a segment steady the fit at its ends. A crowded one of very many ranks cannot afford
// as many.
inline Nanos margin_of(const Job& job, bool crowded) {
  constexpr Nanos kFull = 2 * kSecond;
  return crowded ? std::clamp<Nanos>(kFull * 1024 / std::ssize(job.ranks), 300 * kMillisecond, kFull) : kFull;
}

// Fits each timer and host clock.
OwnTimelines fit_timelines(const Layout& layout, const std::vector<RawTime>& origins, Evidence& evidence);

// Gives calls and wires their rough times, and sets aside stamps that do not fit between their own launch and
// callback.
void place_roughly(const Layout& layout, const std::vector<RawTime>& origins, const Evidence& evidence,
                   OwnTimelines& lines);

}  // namespace nccl_skew
