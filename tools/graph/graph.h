// The job's dependency graph, a segment at a time. kernels/kernels.h gives its equations.
#pragma once

#include "graph/programs/programs.h"

namespace nccl_skew {

class Graph {
 public:
  explicit Graph(const Shard& shard)
      : shard_(shard),
        roles_(shard.job()),
        programs_(shard, roles_),
        chains_(shard),
        timed_calls_{ByRank<std::vector<TimedCall>>(shard)} {}

  // Gives each of the segment's kernels its edges. A hidden one is left as early as it can have been ready.
  void extend(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment);
  void regroup() { roles_.regroup(); }
  // Frees what only the segment in hand needed.
  void release() { timed_calls_ = {ByRank<std::vector<TimedCall>>(shard_)}; }

  // Whether some role's compute runs on past several of its kernels.
  bool overlaps() const;
  const Roles& roles() const { return roles_; }
  const Program& program(Index rank) const { return programs_.of(rank); }
  TimedCalls& timed_calls() { return timed_calls_; }
  Chain& chain(Index rank) { return chains_[rank]; }

 private:
  const Shard& shard_;
  Roles roles_;
  Programs programs_;
  ByRank<Chain> chains_;
  TimedCalls timed_calls_;
};

// From when its edges' ends were ready and finished.
inline Nanos start_of(std::span<const KernelNode> kernels, std::size_t index) {
  const Edges edges = kernels[index].edges;
  const Nanos ready = edges.base != 0 ? kernels[index - edges.base].ready : kMinTime;
  const Nanos finish = edges.awaited != 0 ? kernels[index - edges.awaited].finish : kMinTime;
  return ready == kMinTime && finish == kMinTime ? kernels[index].arrival
                                                 : std::min(std::max(ready, finish), kernels[index].arrival);
}

}  // namespace nccl_skew
