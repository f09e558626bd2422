// Why a host launched late.
//
// Input: what its threads and phases took before the late launches, beyond its peers'. Statistic: each one's share of
// the lateness. Finding: the one that explains it, else the job's own code if none comes near, else unknown.
#pragma once

#include "measure/measure.h"

namespace nccl_skew {

struct HostVerdict {
  HostCause cause = HostCause::kUnknown;
  std::string advice;
};

// `host` is its name, or words for several.
HostVerdict explain_late_launches(const StallSums& sums, const std::string& host);

}  // namespace nccl_skew
