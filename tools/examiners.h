#pragma once

#include "model/examiner.h"

namespace nccl_skew {

// In the order in which they conclude. They keep references to the arguments.
std::vector<std::unique_ptr<Examiner>> make_examiners(const Job& job, const Options& options);

}  // namespace nccl_skew
