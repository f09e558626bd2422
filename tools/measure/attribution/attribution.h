// The sums of a run, or of a live job's window: excesses, the wait that leads back to them, and what they cost.
#pragma once

#include "bursts.h"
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
  void add(std::span<const BurstGap> gaps);
  // Moves the window on, between two segments.
  void turn();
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
  const Stalls& stalls() const { return (*tallies_)->stalls; }
  const GroupUses& groups() const { return (*tallies_)->groups; }
  std::uint64_t mismatched() const { return (*tallies_)->counts.mismatched(); }

 private:
  // What only counts, and decides nothing about a later segment.
  struct Tallies {
    LinkSeriesMeter link_series;
    Counts counts;
    Stalls stalls;
    GroupUses groups;
  };
  std::unique_ptr<Tallies> no_tallies() const;

  const Shard& shard_;
  const Options& options_;
  const Timelines& timelines_;
  Graph& graph_;
  Accounts accounts_;
  NetworkMeter network_;
  WorkMeter work_;
  Ledger ledger_;
  WhatIf what_if_;
  Windowed<std::unique_ptr<Tallies>> tallies_;
};

}  // namespace nccl_skew
