// The switch ports behind slow links.
//
// Input: each link's times and bytes through the run, the switches' counters, and the topology from LLDP and Slurm.
// Statistic: a port is in trouble while its queue, discards, marks, pauses or errors stand out from the other ports'.
// Test: a link that may cross it is slower then than at other times, or both never cease.
// Finding: the port, and by whose bytes it carried, why.
#pragma once

#include "graph/accounts/accounts.h"
#include "model/report/report.h"

namespace nccl_skew {

// Before findings are priced: it joins those that one port explains, and adds those that only a port shows.
void name_ports(const Accounts& accounts, const SwitchTelemetry& telemetry, Report& report);

// Counts the measured and the slow links at each switch, says in each finding which switches its links cross, and draws
// the map.
void group_by_switch(const SwitchTelemetry& telemetry, Report& report);

}  // namespace nccl_skew
