#pragma once

#include <memory>

#include "model/source.h"
#include "parallel/workers.h"

namespace nccl_skew {

// Gives operations that have no usable stamps the times of their kernels, where a trace has them.
std::unique_ptr<Source> with_kernel_times(std::unique_ptr<Source> source, Workers& workers);

}  // namespace nccl_skew
