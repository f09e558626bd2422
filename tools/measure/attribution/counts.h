// The report's sums and histograms. They are integers, so shards' merge exactly.
#pragma once

#include "model/report/report.h"
#include "parallel/layout.h"

namespace nccl_skew {

class Counts {
 public:
  Counts(const Shard& shard, const Options& options);

  // A segment whose calls have their blame.
  void add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment);
  void add(std::span<const BurstGap> gaps);
  void regroup() { communicators_.resize(job_.communicators.size()); }
  void hand_in();

  // The leader's.
  Report report() const;
  std::uint64_t mismatched() const { return sums_.mismatched; }

 private:
  struct Sums {
    Stretch span{kMaxTime, kMinTime};
    std::uint64_t measured = 0;
    std::uint64_t mismatched = 0;
    decltype(Report::set_aside) set_aside{};
    Total startup_wait = 0;
  };

  void count_operation(const Operation& operation, const Outcome& outcome);
  void count_calls(const Layout& layout, std::span<const Outcome> outcomes, Index rank);
  void count_false_skew(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment);
  void note_offsets(const Alignment& alignment);
  RankRow& row_of(Index rank) { return ranks_[shard_.workers().leads() ? rank : shard_.slot_of(rank)]; }

  const Shard& shard_;
  const Job& job_;
  const Options& options_;
  Sums sums_;
  std::vector<RankRow> ranks_;  // the leader has a row for every rank, and the others for their own
  std::vector<CommunicatorRow> communicators_;
  std::vector<Total> false_skews_;  // by host
  std::vector<std::optional<Offset>> clock_offsets_;
  Index reference_host_ = 0;
};

}  // namespace nccl_skew
