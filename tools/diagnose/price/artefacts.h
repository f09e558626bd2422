// Findings that their price, or another finding, explains away.
#pragma once

#include "model/report/report.h"

namespace nccl_skew {

inline bool is_device(const Finding& finding) {
  return finding.cause == Cause::kArrivalJitter && (finding.kind == Kind::kDevice || finding.kind == Kind::kHost);
}

// Of two equally slow GPUs, mending either alone gains nothing. This is what one would cost without the other.
double cost_alone(const Report& report, const Finding& finding);

void drop_artefacts(bool overlaps, Report& report);

}  // namespace nccl_skew
