// The third link of the clock chain: bounds between clocks from the order of events alone.
//
// Each clock has an estimate that puts its stamps in job time, wrong by an unknown error. If an event on clock a must
// precede one on clock b, and their estimated times are s apart, then error(b) - error(a) <= s. Those inequalities
// add along paths, so the shortest path from the reference clock bounds every other. The path between two GPUs need
// not pass through a host.
#pragma once

#include <array>

#include "align/clocks/clocks.h"
#include "util/key_index.h"

namespace nccl_skew {

// error(to) - error(from) <= slack, at some moment. Whole numbers make the bounds the same in any order of edges.
struct Inequality {
  Index from = 0;
  Index to = 0;
  Nanos slack = 0;
};

// Does nothing if the slack is infinite.
void add_inequality(std::vector<Inequality>& all, Index from, Index to, double slack);

// Every clock's error against `root`. Empty when the inequalities contradict each other.
std::vector<Interval> bound_errors(std::size_t clocks, const std::vector<Inequality>& inequalities, Index root);

// The tightest evidence between pairs of clocks, in each stretch of a segment.
class Causality {
 public:
  Causality(double begin, double end, Stability stability);

  // An event at estimated time `earlier` on `from` cannot have come after one at `later` on `to`.
  void precedes(Index from, double earlier, Index to, double later) {
    if (from == to) return;
    const auto [place, fresh] = pairs_.add(std::uint64_t{from} << 32 | to);
    if (fresh) tightest_.emplace_back().fill({0, kInfinity});
    // The errors move a little between the two events, and times were rounded.
    const double slack = later - earlier + std::abs(later - earlier) * stability_.drift + 2;
    Point& best = tightest_[place][static_cast<int>(std::clamp((earlier - begin_) * per_time_, 0.0, kStretches - 1.0))];
    if (slack < best.value) best = {earlier, slack};
  }

  // Calls each(from, to, points) for every pair, with a ceiling on their difference. Then it forgets them.
  void drain(const auto& each) {
    Points points;
    const std::vector<std::uint64_t> pairs = pairs_.keys();
    for (std::size_t place = 0; place < tightest_.size(); ++place) {
      points.clear();
      std::ranges::copy_if(tightest_[place], std::back_inserter(points),
                           [](const Point& p) { return p.value < kInfinity; });
      each(static_cast<Index>(pairs[place] >> 32), static_cast<Index>(pairs[place]), points);
    }
    pairs_.clear();
    tightest_.clear();
  }

 private:
  static constexpr std::size_t kStretches = 16;

  double begin_;
  double per_time_;
  Stability stability_;
  KeyIndex pairs_;
  std::vector<std::array<Point, kStretches>> tightest_;
};

}  // namespace nccl_skew
