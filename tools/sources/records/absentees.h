#pragma once

#include "model/job.h"

namespace nccl_skew {

// A communicator that is forming knows only those who came. This fills in the traced ranks that belong in its other
// places, where that can be told, and the numbers of those that have no trace.
void place_absentees(Job& job);

}  // namespace nccl_skew
