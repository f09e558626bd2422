// Chooses which bytes of a job's files to read, and works out for when every rank's detail is among them.
#pragma once

#include "index.h"

namespace nccl_skew {

struct PlannedRead {
  Extent extent;
  bool after_gap = false;
};

// The reads of each stream that this process reads: everything, or only what the `last` of the run needs. It sets the
// job's `detail`, and moves its hosts' origins by their drift up to where reading begins.
std::vector<std::vector<PlannedRead>> plan_reads(RecordedJob& recorded, const TraceIndex& traces,
                                                 std::optional<Nanos> last);

}  // namespace nccl_skew
