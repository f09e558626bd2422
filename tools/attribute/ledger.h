// Follows each wait back to its causes.
//
// A rank's arrival has a critical path: back through its own work, and at every wait, over to the rank that it waited
// for. The waiter's path and the latecomer's meet at some earlier arrival. Whatever excess lies on the latecomer's
// side since then, and not on the waiter's, is why one waited for the other. The wait is shared out among those
// excesses in proportion. This is the delay analysis of Böhme and others, run forwards so that it streams.
#pragma once

#include <deque>

#include "attribute/network.h"
#include "attribute/stays.h"

namespace nccl_skew {

class Ledger {
 public:
  // Paths are followed for this many arrivals, and no further back than the previous segment.
  static constexpr int kMaxSteps = 512;

  Ledger(const Job& job, const Options& options, Accounts& accounts)
      : job_(job),
        options_(options),
        accounts_(accounts),
        heads_(job.ranks.size()),
        counted_until_(job.ranks.size(), std::numeric_limits<Nanos>::min()),
        caused_(job.ranks.size()),
        relayed_(job.ranks.size()) {}

  // Fills in each visit's blame, and charges the accounts.
  void settle(const Segment& segment, const Alignment& alignment, const NetworkState& network,
              const std::vector<Index>& order, const std::vector<Stay>& stays);

  Total caused_by(Index rank) const { return caused_[rank]; }
  // Wait on this rank that leads back to others.
  Total relayed_by(Index rank) const { return relayed_[rank]; }

 private:
  using NodeId = std::int64_t;
  struct Node {
    NodeId parent;
    Index rank;
    std::array<Charge, 4> charges;  // what delayed it since its parent
  };
  struct Head {
    NodeId node = -1;
    Charge transfer;
  };
  struct Waiters {
    std::uint64_t operation = 0;
    std::uint32_t count = 0;
  };

  std::vector<NodeId> extend_paths(const NetworkState& network, const std::vector<Index>& order,
                                   const std::vector<Stay>& stays);
  void compare_paths(NodeId late, NodeId waiter);
  // Returns the part of `counted` that the paths explain.
  Nanos share_out(NodeId late, Nanos wait, Nanos counted, Visit& waiter);
  void note_chain(Index account, NodeId late, Index waiter, Nanos share);
  double error_bound(const Alignment& alignment, Index waiter, Index late) const;
  const Node& node(NodeId id) const { return nodes_[static_cast<std::size_t>(id - first_node_)]; }

  const Job& job_;
  const Options& options_;
  Accounts& accounts_;
  std::deque<Node> nodes_;
  NodeId first_node_ = 0;
  NodeId segment_start_ = 0;
  std::vector<Head> heads_;
  std::vector<Nanos> counted_until_;
  std::vector<Total> caused_;
  std::vector<Total> relayed_;
  std::uint64_t operation_count_ = 0;
  std::vector<Waiters> waiters_;  // by account
  std::vector<Nanos> balance_;    // by account: on the latecomer's side, less on the waiter's
  std::vector<Index> touched_;
};

}  // namespace nccl_skew
