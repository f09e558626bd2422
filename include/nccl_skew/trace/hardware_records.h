// The state of the hardware and of the process. Codes 40 to 59.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

using HardwareKinds = Kinds<>;

}  // namespace nccl_skew::trace
