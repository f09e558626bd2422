#pragma once

#include "bounds.h"

namespace nccl_skew {

// What was learned of the clocks. Every shard gets the rows of its own hosts and ranks, and the leader gets all.
Alignment describe_alignment(const Shard& shard, const Placement& placement, Bounds bounds, const Evidence& evidence);

}  // namespace nccl_skew
