// A profiler maps GPU times to the host's clock in each process by itself, and may get one process wrong.
#pragma once

#include "model/segment.h"

namespace nccl_skew {

// The calls of a collective that nobody can leave before all have come.
using Meeting = std::vector<const Call*>;

// Gives a host of its own to each rank whose times cannot be on the same clock as those of its host's others.
void separate_stray_clocks(Job& job, const std::vector<Meeting>& meetings, std::vector<std::string>& warnings);

}  // namespace nccl_skew
