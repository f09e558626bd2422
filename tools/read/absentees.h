#pragma once

#include "model/job.h"

namespace nccl_skew {

// A communicator that is forming knows only those who came. This fills in the traced ranks that belong in its other
// places, where that can be told.
void place_absentees(Job& job);

// The numbers of the ranks that belong in its empty places. Empty if they cannot be told.
std::vector<std::int64_t> numbers_of_absentees(const Job& job, const Communicator& forming);

}  // namespace nccl_skew
