// Links and communicators whose transfers stand out.
//
// Input: each link's and communicator's excess over its like. Test: outliers. Findings: slow links are gathered under
// what they share, which is a NIC, a host, or the moments at which they are slow.
#pragma once

#include "measure/measure.h"

namespace nccl_skew {

std::vector<Finding> find_slow_network(const Attribution& measured, const Report& report);

// Says in each finding about links which NICs they use.
void name_nics(Report& report);

}  // namespace nccl_skew
