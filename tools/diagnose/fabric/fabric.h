// Which switches slow links have in common. Input: the topology, and the report's links and findings.
#pragma once

#include "model/report/report.h"
#include "model/topology.h"

namespace nccl_skew {

// Counts the measured and the slow links at each switch, and says in each finding which switches its links cross.
void group_by_switch(const Topology& topology, Report& report);

}  // namespace nccl_skew
