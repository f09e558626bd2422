// The third link of the clock chain: bounds between clocks from the order of events alone.
//
// Each clock has an estimate that puts its stamps in job time, wrong by an unknown error. If an event on clock a must
// precede one on clock b, and their estimated times are s apart, then error(b) - error(a) <= s. Those inequalities
// add along paths, so the shortest path from the reference clock bounds every other. The path between two GPUs need
// not pass through a host.
#pragma once

#include <array>
#include <unordered_map>

#include "align/corridor.h"
#include "model/job.h"

namespace nccl_skew {

class Causality {
 public:
  struct Edge {
    Index from;
    Index to;
    double slack;
  };

  Causality(std::size_t clocks, double begin, double end, Stability stability);

  // An event at estimated time `earlier` on `from` cannot have come after one at `later` on `to`.
  void precedes(Index from, double earlier, Index to, double later);

  // Every clock's error against `root`, at one moment. Empty when the evidence contradicts itself.
  // `known` are further inequalities that hold at that moment.
  std::vector<Interval> errors_at(double time, Index root, std::vector<Edge> known) const;

  // Calls each(from, to, point) with the tightest evidence of each stretch of time.
  void for_each(const auto& each) const {
    for (const auto& [pair, points] : edges_) {
      for (const Point& point : points) {
        if (std::isfinite(point.value)) each(static_cast<Index>(pair >> 32), static_cast<Index>(pair), point);
      }
    }
  }

 private:
  static constexpr std::size_t kStretches = 16;

  std::size_t clocks_;
  double begin_;
  double stretch_;
  Stability stability_;
  std::unordered_map<std::uint64_t, std::array<Point, kStretches>> edges_;
};

}  // namespace nccl_skew
