// The later stages of one shard's analysis: graph, measure, diagnose. Nothing flows back from them to the earlier ones.
#pragma once

#include "analysis.h"
#include "diagnose/diagnose.h"

namespace nccl_skew {

// What reading found beside operations.
struct SideRecords {
  std::vector<RawTime> origins;
  std::vector<BurstGap> gaps;
  std::vector<Telemetry> telemetry;
  Capabilities sees;
};

// A segment on one timeline. Its layout points into it, so it stays where it is made.
struct AlignedSegment {
  AlignedSegment(const Shard& shard, Segment whole) : segment(std::move(whole)), layout(shard, segment) {}

  Segment segment;
  Layout layout;
  Alignment alignment;
  std::vector<RawTime> origins;
  std::optional<Nanos> begin;  // unless it is the rest of one that a clock's jump has split
  bool last = false;
};

class Measuring {
 public:
  Measuring(const Shard& shard, const Options& options, ShardObserver observer, std::optional<Nanos> window);

  void take(SideRecords read);
  void take(AlignedSegment& aligned);
  // Counts the collectives between bursts that the segments so far stand for; with `all`, the rest too.
  void count_gaps(bool all);

  // These two are as Analysis's.
  void regroup();
  Report conclude(const Losses& losses);

 private:
  std::unique_ptr<ClockJudge> no_clocks() const;
  void move_window(Nanos time);

  const Shard& shard_;
  const Options& options_;
  const ShardObserver observer_;
  const std::optional<Nanos> window_length_;
  std::optional<Capabilities> sees_;  // so far
  std::vector<RawTime> origins_;
  Bursts bursts_;
  Graph graph_;
  Meters meters_;
  Attribution attribution_;
  Windowed<std::unique_ptr<ClockJudge>> clocks_;  // the leader's
  std::optional<Nanos> turned_;
};

}  // namespace nccl_skew
