#pragma once

#include <memory>

#include "model/source.h"
#include "read/catalog.h"

namespace nccl_skew {

// Reads one job's own traces, all ranks in step.
std::unique_ptr<Source> open_trace_source(RecordedJob recorded);

}  // namespace nccl_skew
