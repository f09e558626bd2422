// Bounds on the offset between two clocks, from readings that each bound it on one side at one moment.
//
// Two assumptions carry a reading to other moments: the offset's rate is at most `drift`, and the rate changes by at
// most `wander`. The second does the work. Say the offset is at least 0 at t = 0 s and at least 100 µs at t = 2 s.
// A straight offset is then at least 50 µs at t = 1 s, and one that bends by 100 ppb/s sags below that by only 50 ns.
// Drift alone, at 200 ppm, would have allowed -100 µs.
#pragma once

#include <vector>

#include "util/numbers.h"

namespace nccl_skew {

struct Point {
  double time = 0;
  double value = 0;
};
using Points = std::vector<Point>;

struct Line {
  double value = 0;  // at time 0
  double slope = 0;

  double at(double time) const { return value + slope * time; }
};

struct Stability {
  double drift;   // nanoseconds per nanosecond
  double wander;  // change of drift per nanosecond
};
// Between two free-running crystals, each within 100 ppm and 50 ppb/s.
inline constexpr Stability kCrystals{200e-6, 100e-9 / 1e9};
// Between two system clocks that a daemon steers.
inline constexpr Stability kSteeredClocks{500e-6, 2e-6 / 1e9};

// All take points in time order.

// The line that touches the points from above and is lowest at their middle. Its slope is at most `max_slope`.
Line line_over(const Points& points, double max_slope);
Line line_under(const Points& points, double max_slope);
// The line over `floor`, unless that crosses `ceiling`. Then the one on `floor` that leaves the most room.
Line line_between(const Points& floor, const Points& ceiling, double max_slope);
double room_above(Line line, const Points& ceiling);

// Drops the points that the others make redundant under that wander. Few are left.
void prune_ceiling(Points& ceiling, Stability stability);
// The most that the offset can be at `time`, given that it is at most each point. It is tightest for pruned ones.
double most_at(const Points& ceiling, double time, Stability stability);

class Corridor {
 public:
  Corridor() = default;
  Corridor(Points floor, Points ceiling, Stability stability);

  // Beyond the last reading, the two sides together limit the rate.
  Interval at(double time) const;

 private:
  Points floor_;
  Points ceiling_;
  Stability stability_ = kCrystals;
};

}  // namespace nccl_skew
