// Ranks whose own work is longer than their twins'.
//
// Input: each rank's excess at each place in the step. Tests: slow_ranks.h. Findings: lateness follows a device, a host
// or a role, moves between ranks, or comes from ranks that have no trace.
#pragma once

#include "measure/measure.h"

namespace nccl_skew {

std::vector<Finding> find_late_ranks(const Attribution& measured, const Report& report);

// Says of each late rank what its GPU was running before.
void quote_kernels(const KernelLog& log, Report& report);

}  // namespace nccl_skew
