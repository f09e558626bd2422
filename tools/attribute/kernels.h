#pragma once

#include "model/examiner.h"
#include "team/layout.h"

namespace nccl_skew {

// Says of a late rank what its GPU was running before, where CUPTI recorded that.
std::unique_ptr<Examiner> make_kernel_examiner(const Shard& shard);

}  // namespace nccl_skew
