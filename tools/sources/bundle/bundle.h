// A stretch of one job's traces in one file, for a ticket: the magic, and then each trace after its length in 8 bytes.
#pragma once

#include <ostream>

#include "sources/trace/trace.h"

namespace nccl_skew {

void cut_bundle(std::ostream& out, const RecordedJob& job, const TraceIndex& traces, Stretch time);

// If there is nothing but bundles, puts their traces in their place. Those files last as long as the result. Throws
// Error.
std::shared_ptr<void> unpack_bundles(std::vector<InputFile>& files);

}  // namespace nccl_skew
