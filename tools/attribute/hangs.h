// Follows operations that never finished, across communicators, to what they all wait for.
#pragma once

#include "model/report.h"
#include "model/standing.h"

namespace nccl_skew {

// One finding for each kind of root. `standings` is by rank.
std::vector<Finding> find_hangs(const Job& job, const Options& options, const std::vector<Standing>& standings);

}  // namespace nccl_skew
