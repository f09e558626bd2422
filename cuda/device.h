#pragma once

#include <optional>

#include "cuda/driver.h"
#include "nccl_skew/trace/records.h"

namespace nccl_skew::cuda {

std::optional<trace::Gpu> describe_gpu(const Driver& driver, int device);

// The GPU of this thread's context, which NCCL has set by the time it initialises a profiler.
std::optional<trace::Gpu> current_gpu();

}  // namespace nccl_skew::cuda
