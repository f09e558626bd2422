#pragma once

#include "model/topology.h"

namespace nccl_skew {

// Reads Slurm's topology.conf or topology.yaml, of a tree or of blocks. Throws Error, which names the line.
Topology read_topology(const std::string& path);

}  // namespace nccl_skew
