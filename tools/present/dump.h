#pragma once

#include <ostream>

#include "nccl_skew/trace/records.h"

namespace nccl_skew {

// One line of JSON.
void write_record(std::ostream& out, std::uint64_t stream, const trace::Record& record);

}  // namespace nccl_skew
