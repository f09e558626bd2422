// What the job would gain with one thing mended.
//
// Findings are known only at the end, and the run is read once. So each segment is replayed for the things that may
// become findings: the network, the stages, rank 0's chores, and the ranks or hosts with the most excess.
#pragma once

#include <future>

#include "replay.h"

namespace nccl_skew {

struct Savings {
  LostTime everything;
  LostTime unseen;
  LostTime network;
  LostTime roles;
  LostTime chores;
  std::vector<LostTime> ranks;
};

class WhatIf {
 public:
  explicit WhatIf(const Shard& shard);

  void add(const Layout& layout, std::span<const Outcome> outcomes, Graph& graph, const NetworkState& network,
           Workload workload);
  void turn();
  // The leader's.
  const Savings& savings() const;

 private:
  struct Scenario {
    LostTime Savings::*subject = nullptr;  // or else
    std::vector<Index> ranks;
    bool with_chores = false;

    bool operator==(const Scenario&) const = default;
  };
  struct Totals;
  struct Sums {
    std::vector<double> excess;  // by rank
    Savings savings;
  };

  std::vector<Scenario> choose(const Totals& totals, bool unseen) const;
  std::vector<Index> with_host_mates(Index rank, const std::vector<double>& excess) const;
  Mends assign_lanes(const std::vector<Scenario>& chosen);
  void credit(const Gains& gains, const Totals& totals, Savings& savings) const;
  Sums no_sums() const;

  const Shard& shard_;
  std::vector<std::vector<Index>> residents_;  // by host
  Replay replay_;
  std::array<Scenario, kScenarios> lanes_;
  Windowed<Sums> sums_;
  std::shared_future<void> replaying_;  // the last segment, while the shards go on to the next
};

}  // namespace nccl_skew
