#pragma once

#include "model/report.h"

namespace nccl_skew {

// Splits the change in step time since `good`, and lists what else differs.
BaselineComparison compare_with_baseline(const Report& report, const Report& good);

}  // namespace nccl_skew
