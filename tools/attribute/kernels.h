#pragma once

#include "model/examiner.h"

namespace nccl_skew {

// Says of a late rank what its GPU was running before, where CUPTI recorded that.
std::unique_ptr<Examiner> make_kernel_examiner(const Options& options);

}  // namespace nccl_skew
