// Tells a file of another run from one whose host's clock is wrong.
#pragma once

#include <string>
#include <vector>

#include "model/job.h"

namespace nccl_skew {

// When one rank was at work, by its host's clock.
struct Presence {
  std::string host;
  Stretch time;
};

// Those that were not there when most of the others were. A wrong clock is wrong for all of a host's ranks, so one that
// disagrees with its own host is of another run. So is a whole host that is off by more than `clock_error`.
std::vector<bool> find_other_runs(const std::vector<Presence>& presences, Nanos clock_error);

}  // namespace nccl_skew
