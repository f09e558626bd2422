// Who this process is, in the terms that an operator acts on.
#pragma once

#include "nccl_skew/trace/records.h"

namespace nccl_skew::plugin {

trace::Process describe_process(int profiler_version);

// 0 when no NCCL is loaded, or it does not say.
int loaded_nccl_version();

// Null if no library that may hold NCCL has it.
void* find_in_loaded_nccl(const char* name);

}  // namespace nccl_skew::plugin
