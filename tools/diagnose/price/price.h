// Says what each finding cost, and whether that is worth draining a node for.
#pragma once

#include "graph/cost/cost.h"

namespace nccl_skew {

// It also fills in what the job lost, and orders the findings by their cost.
void price_findings(const Savings& savings, const Accounts& accounts, bool overlaps, Report& report);

// Puts hangs first. All the time for which one stood is lost.
void add_hangs(std::vector<Finding> hangs, Report& report);

}  // namespace nccl_skew
