// What WorkMeter's parts share while they measure one segment.
#pragma once

#include "model/proof.h"
#include "work.h"

namespace nccl_skew {

// How an operation's end may be hidden in the work after it.
struct Tail {
  Nanos hidden = 0;
  Index communicator = 0;
  bool by_host = false;  // the way down a tree delays a host's ranks alike
  bool by_size = false;  // an all-to-all's members end together, unless one has more to receive
};

inline Tail tail_before(const Chain& chain, std::size_t index) {
  const KernelNode& kernel = chain.kernels[index];
  // It may have queued behind a tree that ended later than its stamps say.
  const KernelNode& ahead = chain.kernels[index - kernel.edges.behind];
  const bool behind = kernel.edges.awaited == 0 || (kernel.edges.behind != 0 && synchronises(ahead.function) &&
                                                    ahead.tail > 0 && ahead.finish >= kernel.start);
  const std::size_t back = behind ? kernel.edges.behind : kernel.edges.awaited;
  const KernelNode& earlier = chain.kernels[index - back];
  if (back == 0 || (!behind && earlier.finish < kernel.start)) return {};
  return {to_nanos(earlier.tail), earlier.communicator, synchronises(earlier.function),
          earlier.function == Function::kAllToAll};
}

inline Piece piece_of(const Chain& chain, std::size_t index, Index rank, const Call& call) {
  const KernelNode& kernel = chain.kernels[index];
  const bool hidden = kernel.sight == KernelNode::Sight::kHidden;
  return {.start = kernel.start,
          .length = (hidden ? kernel.arrival : kernel.ready) - kernel.start,
          .launch = call.launched ? static_cast<float>(call.launch - kernel.start) : std::nanf(""),
          .tail = static_cast<float>(tail_before(chain, index).hidden),
          .cycle = static_cast<float>(kernel.ready - chain.kernels[index - kernel.edges.base].ready),
          .since_previous = static_cast<float>(kernel.arrival - chain.kernels[index - 1].finish),
          .rank = rank,
          .position = kernel.position,
          .kernel = static_cast<std::uint32_t>(chain.dropped + index) & 0x7fffffff,
          .exact = kernel.sight == KernelNode::Sight::kExact ? 1U : 0U};
}

struct WorkMeter::Pass {
  const Layout& layout;
  std::span<const Outcome> outcomes;
  const NetworkState& network;
  ByRank<std::vector<Gap>> gaps;
  Workload workload;
  Pool<Piece> pieces;
  // Of each set of twins: its key, and that of its role and site.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys;
  std::vector<Twins> twins;
  Pool<float> bases;  // by role and position: lengths at the usual pace

  TimedCall& timed(Graph& graph, Index rank, const Gap& gap) const {
    return graph.timed_calls().by_rank[rank][graph.chain(rank).kernels[gap.kernel].call];
  }
  Work& work(Graph& graph, Index rank, const Gap& gap) {
    return workload.by_rank[rank][gap.kernel - graph.chain(rank).carried];
  }
};

}  // namespace nccl_skew
