// Who this process is, in the terms that an operator acts on.
#pragma once

#include "nccl_skew/trace/records.h"

namespace nccl_skew::plugin {

trace::Process describe_process(int profiler_version);

// 0 when no NCCL is loaded, or it does not say.
int loaded_nccl_version();

}  // namespace nccl_skew::plugin
