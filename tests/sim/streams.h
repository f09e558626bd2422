// Runs the shapes that overlap: each rank has a host that runs ahead, a compute stream, and streams for NCCL.
#pragma once

#include "sim/history.h"

namespace sim {

// A plan's noise does not depend on its faults, so the same job can be run without one.
History run_streams(const Plan& plan, const std::function<void(History&)>& after_step);

// The share of the run that the job would gain without this fault.
double true_lost_share(const Plan& plan, std::size_t fault);

}  // namespace sim
