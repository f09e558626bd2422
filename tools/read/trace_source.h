#pragma once

#include <memory>

#include "model/source.h"
#include "read/shelf.h"

namespace nccl_skew {

// Reads one job's own traces, all ranks in step.
std::unique_ptr<Source> open_trace_source(RecordedJob recorded, const Shelf& shelf);

}  // namespace nccl_skew
