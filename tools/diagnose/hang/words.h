// Says what is at the root of a hang, and what to do about it.
#pragma once

#include "wait_graph.h"

namespace nccl_skew {

// `finding` has all but its words. `stuck operations` are those at its root; of a cycle, one's own, in the order of
// waiting.
void explain_hang(const Job& job, const std::vector<RankStatus>& statuses,
                  const std::vector<const StuckOperation*>& stuck_ops, Finding& finding);

}  // namespace nccl_skew
