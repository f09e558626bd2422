// Reduces a shard's part of the graph to what a replay needs.
#pragma once

#include "replay.h"

namespace nccl_skew {

Outline outline_of(const Layout& layout, std::span<const Outcome> outcomes, Graph& graph, const NetworkState& network,
                   Workload workload);

}  // namespace nccl_skew
