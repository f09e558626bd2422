// The sums of a run, or of a live job's window: excesses, the wait that leads back to them, and what they cost.
#pragma once

#include "counts.h"
#include "graph/cost/cost.h"
#include "group_use.h"
#include "measure/host/host.h"

namespace nccl_skew {

class Attribution {
 public:
  Attribution(const Shard& shard, const Options& options, Graph& graph, const Timelines& timelines);

  // Of the segment that the graph has. Fills in each call's release and blame.
  void add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment);
  void add(std::span<const BurstGap> gaps) { counts_.add(gaps); }
  void regroup();
  void hand_in();

  // The rest is the leader's.
  Report tables() const;
  const Graph& graph() const { return graph_; }
  const Accounts& accounts() const { return accounts_; }
  const NetworkMeter& network() const { return network_; }
  const WorkMeter& work() const { return work_; }
  const Ledger& ledger() const { return ledger_; }
  const Savings& savings() const { return what_if_.savings(); }
  const Stalls& stalls() const { return stalls_; }
  const GroupUses& groups() const { return groups_; }
  std::uint64_t mismatched() const { return counts_.mismatched(); }

 private:
  Workers& workers_;
  Graph& graph_;
  Accounts accounts_;
  NetworkMeter network_;
  LinkSeriesMeter link_series_;
  WorkMeter work_;
  Ledger ledger_;
  WhatIf what_if_;
  Counts counts_;
  Stalls stalls_;
  GroupUses groups_;
};

}  // namespace nccl_skew
