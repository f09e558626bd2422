// What the outputs say alike.
#pragma once

#include <span>

#include "cost.h"
#include "operations.h"

namespace nccl_skew {

std::string verdict_without_findings(const Report& report);

// The same in every report on the same fault: "arrival_jitter:device:3".
std::string finding_id(const Job& job, const Finding& finding);

// The hosts of its ranks, in their order.
std::vector<std::string> hosts_of(const Job& job, const Finding& finding);
// Its ranks, unless the fault is not where their GPUs are.
std::span<const Index> gpus_of(const Finding& finding);

// To the second, with the date once: "2026-03-01 02:10:07 to 02:14:30 UTC". Empty if unknown.
std::string describe_utc(const Report& report, Nanos begin, Nanos end);

}  // namespace nccl_skew
