// Lateness follows a device, follows a role, moves between ranks, or comes from ranks that have no trace.
#pragma once

#include "graph/cost/ledger.h"

namespace nccl_skew {

std::vector<Finding> find_late_ranks(const Job& job, const Accounts& accounts, const Roles& roles,
                                     const WorkMeter& work, const Ledger& ledger, Nanos run_length);

}  // namespace nccl_skew
