#pragma once

#include "model/examiner.h"
#include "team/shard.h"

namespace nccl_skew {

// In the order in which they conclude. They keep references to the arguments.
std::vector<std::unique_ptr<Examiner>> make_examiners(const Shard& shard, const Options& options);

}  // namespace nccl_skew
