#pragma once

#include <memory>

#include "model/source.h"
#include "read/shelf.h"

namespace nccl_skew {

// Reads one job's own traces, all ranks in step: all of the run, or its `last` part.
std::unique_ptr<Source> open_trace_source(RecordedJob recorded, Shelf shelf, std::optional<Nanos> last);

}  // namespace nccl_skew
