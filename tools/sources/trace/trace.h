#pragma once

#include <memory>

#include "index.h"
#include "model/source.h"
#include "shared_index.h"

namespace nccl_skew {

// Reads one job's own traces, all ranks in step: all of the run, or its `last` part.
std::unique_ptr<Source> open_trace_source(RecordedJob recorded, TraceIndex traces, std::optional<Nanos> last);

}  // namespace nccl_skew
