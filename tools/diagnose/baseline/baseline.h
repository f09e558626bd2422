// Slower than what: than the run's own earlier steps, or than a good run.
#pragma once

#include "model/report/report.h"

namespace nccl_skew {

// Ties each finding that began with a rise in step time to that step.
void date_findings(Report& report);

// Splits the change in step time since `good`, and lists what else differs.
BaselineComparison compare_with_baseline(const Report& report, const Report& good);

}  // namespace nccl_skew
