// Why a port is in trouble, from whose bytes it carried.
#pragma once

#include "victims.h"

namespace nccl_skew {

PortBlame blame(const Scene& scene, const Case& found);
std::string advise(const PortBlame& port, const Job& job);
// "queue 3 of port Ethernet1 on leaf0"
std::string describe_port(const PortBlame& port);

// Warns of each switch that keeps a marked job's bytes in the default queue.
void check_marks(const Scene& scene, std::vector<std::string>& warnings);

}  // namespace nccl_skew
