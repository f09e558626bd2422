// Says what is at the root of a hang, and what to do about it.
#pragma once

#include "attribute/wait_graph.h"

namespace nccl_skew {

// `finding` has all but its words. `knots` are those at its root; of a cycle, one's own, in the order of waiting.
void explain_hang(const Job& job, const std::vector<Standing>& standings, const std::vector<const Knot*>& knots,
                  Finding& finding);

}  // namespace nccl_skew
