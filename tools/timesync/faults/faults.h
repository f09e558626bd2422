// Findings on hosts' time, as evidence for `health`.
#pragma once

#include "outputs/health/health.h"
#include "timesync/attest/attest.h"

namespace nccl_skew::timesync {

// Those that go on. Only a policy that was given excludes a host.
void add_time_faults(const Attestor& attestor, WallTime now, health::Evidence& evidence);

}  // namespace nccl_skew::timesync
