// Finds the links and communicators whose transfers stand out.
#pragma once

#include "graph/excess/network.h"

namespace nccl_skew {

std::vector<Finding> find_slow_network(const Job& job, const Accounts& accounts, const NetworkMeter& network,
                                       Nanos run_length);

}  // namespace nccl_skew
