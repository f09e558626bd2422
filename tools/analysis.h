// The one analysis: read, match, align, attribute. It holds one segment at a time, so memory does not grow with the
// run.
#pragma once

#include <functional>

#include "model/report.h"
#include "model/source.h"

namespace nccl_skew {

// Sees each segment once it is aligned and attributed.
using SegmentObserver = std::function<void(const Segment&, const Alignment&)>;

Report analyse(Source& source, const Options& options, const SegmentObserver& observer = {});

}  // namespace nccl_skew
