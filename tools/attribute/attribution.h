// Takes aligned segments one after another, and makes the report.
#pragma once

#include "attribute/clock_judge.h"
#include "attribute/counts.h"
#include "graph/cost/ledger.h"
#include "graph/cost/what_if.h"
#include "model/source.h"

namespace nccl_skew {

class Attribution {
 public:
  Attribution(const Shard& shard, const Options& options, Graph& graph);

  // Of the segment that the graph has. Fills in each visit's release and blame.
  void add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment);
  void hand_in();
  Report conclude(const Losses& losses) const;

 private:
  void add_warnings(Report& report, const Losses& losses) const;

  Team& team_;
  const Job& job_;
  const Options& options_;
  Graph& graph_;
  Accounts accounts_;
  NetworkMeter network_;
  WorkMeter work_;
  Ledger ledger_;
  WhatIf what_if_;
  Counts counts_;
  std::optional<ClockJudge> clocks_;  // the leader's
};

}  // namespace nccl_skew
