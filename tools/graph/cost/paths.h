// A rank's arrival has a critical path: back along the edge that was the latest, and at every wait, over to the rank
// that it waited for. Paths are followed for a limited number of arrivals, and no further back than the previous
// segment.
#pragma once

#include "graph/work/work.h"

namespace nccl_skew {

class Paths {
 public:
  static constexpr int kMaxSteps = 512;

  Paths(const Shard& shard, Accounts& accounts) : shard_(shard), accounts_(accounts), heads_(shard) {}

  // Gives each call's node its parent, and fetches the parts of the paths that lie in other shards.
  void extend(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network, Graph& graph);
  // Copies what the next segment's paths can reach, before the calls go.
  void keep();
  void renumber(const Accounts::Renumber& number);

 private:
  struct Head {
    Node* node = nullptr;
    Charge transfer;
  };
  struct Copy;
  // Nodes that are not in this segment's calls.
  struct Store {
    KeyIndex index;
    std::deque<Node> nodes;

    std::pair<Node*, bool> add(Node::Name name);
  };

  Node* find(Node::Name name, TimedCalls& timed_calls);
  std::vector<Copy> copy_paths(const std::vector<Node::Name>& names, TimedCalls& timed_calls, KeyIndex& sent);
  void fetch(TimedCalls& timed_calls);

  const Shard& shard_;
  Accounts& accounts_;
  std::uint32_t segment_ = 0;
  ByRank<std::array<Head, 2>> heads_;  // after each rank's last kernel: from its arrival, and from its finish
  Store others_;
  std::vector<Node*> missing_;
};

}  // namespace nccl_skew
