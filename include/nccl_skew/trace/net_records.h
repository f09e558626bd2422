// What the net plugin and the collector add. Codes 20 to 29.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

using NetKinds = Kinds<>;

}  // namespace nccl_skew::trace
