// What each communicator carries, as its first member's kernels show it.
#pragma once

#include <map>

#include "graph/graph.h"

namespace nccl_skew {

struct GroupUse {
  enum Traffic { kMessages, kAllToAlls, kReductions, kOthers, kKinds };  // gathers go with reductions

  std::array<std::uint64_t, kKinds> kernels{};  // small ones, such as a metric's, are not counted
  // Of the reductions: those that compute came after, those that it waited for, and those in a known step.
  std::uint64_t followed = 0;
  std::uint64_t blocking = 0;
  std::uint64_t in_steps = 0;
  std::uint64_t steps = 0;
  std::uint32_t last_step = ~0U;
};

class GroupUses {
 public:
  explicit GroupUses(const Shard& shard) : shard_(shard) { regroup(); }

  void add(Graph& graph);
  void regroup();
  void hand_in() { shard_.workers().hand_in(uses_); }
  // The leader's, by communicator.
  const std::map<Index, GroupUse>& all() const { return uses_; }

 private:
  const Shard& shard_;
  std::map<Index, std::vector<Index>> led_;  // the communicators that each rank is the first of
  std::map<Index, GroupUse> uses_;
};

}  // namespace nccl_skew
