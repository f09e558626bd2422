// Bounds every clock's error in a segment, and moves the estimates that the bounds rule out.
#pragma once

#include "align/hosts/hosts.h"
#include "model/alignment.h"

namespace nccl_skew {

// An error is estimated minus true job time. A shard has those of its own clocks.
struct Bounds {
  Index reference = 0;  // the host that they are against
  bool contradictory = false;
  double bend = 0;  // the most that a probed timer's estimate strays from a straight line
  std::vector<Corridor> hosts;
  ByRank<Corridor> gpus;
  std::vector<Violation> violations;
};

// It also gives the segment's events their final times.
Bounds find_bounds(const Layout& layout, Placement& placement);

}  // namespace nccl_skew
