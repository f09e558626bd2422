// What CUPTI and NVTX add. Codes 30 to 39.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

using ActivityKinds = Kinds<>;

}  // namespace nccl_skew::trace
