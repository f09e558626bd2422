#include "align/corridor.h"

namespace nccl_skew {
namespace {

Points negated(Points points) {
  for (Point& point : points) point.value = -point.value;
  return points;
}

// The upper hull's edge over `time`, which must lie within the points' span.
Line hull_over(const Points& points, double time) {
  Points hull;
  for (const Point& next : points) {
    if (!hull.empty() && hull.back().time == next.time) {
      if (hull.back().value >= next.value) continue;
      hull.pop_back();
    }
    while (hull.size() >= 2) {
      const Point& a = hull[hull.size() - 2];
      const Point& b = hull.back();
      if ((b.value - a.value) * (next.time - a.time) > (next.value - a.value) * (b.time - a.time)) break;
      hull.pop_back();
    }
    hull.push_back(next);
  }
  if (hull.size() == 1) return {hull[0].value, 0};
  std::size_t right = 1;
  while (right + 1 < hull.size() && hull[right].time < time) ++right;
  const Point& a = hull[right - 1];
  const double slope = (hull[right].value - a.value) / (hull[right].time - a.time);
  return {a.value - slope * a.time, slope};
}

Line resting_on(const Points& points, double slope) {
  Line line{-kInfinity, slope};
  for (const Point& point : points) line.value = std::max(line.value, point.value - slope * point.time);
  return line;
}

// At most 32 points, each the highest of its stretch once `trend` is taken off.
Points thinned(const Points& points, double trend) {
  constexpr std::size_t kKept = 32;
  Points kept;
  const std::size_t stretch = (points.size() + kKept - 1) / kKept;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Point& point = points[i];
    if (i % stretch == 0) kept.push_back(point);
    if (point.value - kept.back().value > trend * (point.time - kept.back().time)) kept.back() = point;
  }
  return kept;
}

// A floor point, with a ceiling point further from `time` on the same side, limits how fast the offset can fall away.
double least_beyond(const Points& floor, const Points& ceiling, double time, Stability stability) {
  double least = least_at(floor, time, stability);
  if (floor.empty() || ceiling.empty()) return least;
  const double trend = line_over(floor, stability.drift).slope;
  const Points far_side = negated(thinned(negated(ceiling), -trend));
  for (const Point& near : thinned(floor, trend)) {
    for (const Point& far : far_side) {
      const double ratio = (time - near.time) / (near.time - far.time);
      if (!std::isfinite(ratio) || ratio <= 0) continue;
      least = std::max(least, near.value + (near.value - far.value) * ratio -
                                  stability.wander / 2 * (time - near.time) * (time - far.time));
    }
  }
  return least;
}

}  // namespace

Line line_over(const Points& points, double max_slope) {
  if (points.empty()) return {};
  double middle = 0;
  for (const Point& point : points) middle += point.time / as_real(points.size());
  return resting_on(points, std::clamp(hull_over(points, middle).slope, -max_slope, max_slope));
}

// The room between the two sides is concave in the slope.
Line line_between(const Points& floor, const Points& ceiling, double max_slope) {
  const Line over = line_over(floor, max_slope);
  if (room_above(over, ceiling) >= 0) return over;
  const auto room = [&](double slope) { return room_above(resting_on(floor, slope), ceiling); };
  Interval slopes{-max_slope, max_slope};
  for (int round = 0; round < 50; ++round) {
    const double third = (slopes.upper - slopes.lower) / 3;
    room(slopes.lower + third) < room(slopes.upper - third) ? slopes.lower += third : slopes.upper -= third;
  }
  return resting_on(floor, slopes.lower);
}

double room_above(Line line, const Points& ceiling) {
  double room = kInfinity;
  for (const Point& limit : ceiling) room = std::min(room, limit.value - line.at(limit.time));
  return room;
}

Line line_under(const Points& points, double max_slope) {
  const Line over = line_over(negated(points), max_slope);
  return {-over.value, -over.slope};
}

double least_at(const Points& floor, double time, Stability stability) {
  double least = -kInfinity;
  Points sagged;
  sagged.reserve(floor.size());
  for (const Point& point : floor) {
    const double distance = point.time - time;
    least = std::max(least, point.value - stability.drift * std::abs(distance));
    sagged.push_back({distance, point.value - stability.wander / 2 * distance * distance});
  }
  const bool between = !sagged.empty() && sagged.front().time < 0 && sagged.back().time > 0;
  return between ? std::max(least, hull_over(sagged, 0).value) : least;
}

double most_at(const Points& ceiling, double time, Stability stability) {
  return -least_at(negated(ceiling), time, stability);
}

Interval Corridor::at(double time) const {
  return {least_beyond(floor, ceiling, time, stability),
          -least_beyond(negated(ceiling), negated(floor), time, stability)};
}

}  // namespace nccl_skew
