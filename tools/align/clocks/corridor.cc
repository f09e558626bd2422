#include "corridor.h"

namespace nccl_skew {
namespace {

Points negated(Points points) {
  for (Point& point : points) point.value = -point.value;
  return points;
}

// A floor has side 1. A ceiling has side -1, which turns it into a floor.

// Keeps the upper hull of the points, once each is lowered by `sag` times its time squared.
template <int kSide>
void keep_hull(Points& points, double sag) {
  std::size_t size = 0;
  const auto rise = [&](const Point& from, const Point& to) {
    return kSide * (to.value - from.value) - sag * (to.time - from.time) * (to.time + from.time);
  };
  for (const Point next : points) {
    if (size > 0 && points[size - 1].time == next.time) {
      if (rise(points[size - 1], next) <= 0) continue;
      --size;
    }
    for (; size >= 2; --size) {
      const Point& a = points[size - 2];
      const Point& b = points[size - 1];
      if (rise(a, b) * (next.time - a.time) > rise(a, next) * (b.time - a.time)) break;
    }
    points[size++] = next;
  }
  points.resize(size);
}

// The slope of the upper hull's edge over `time`, which must lie within the points' span.
double slope_over(Points points, double time) {
  keep_hull<1>(points, 0);
  if (points.size() == 1) return 0;
  std::size_t right = 1;
  while (right + 1 < points.size() && points[right].time < time) ++right;
  return (points[right].value - points[right - 1].value) / (points[right].time - points[right - 1].time);
}

Line resting_on(const Points& points, double slope) {
  Line line{-kInfinity, slope};
  for (const Point& point : points) line.value = std::max(line.value, point.value - slope * point.time);
  return line;
}

template <int kSide>
double least_from(const Points& floor, double time, Stability stability) {
  double least = -kInfinity;
  const auto sagged = [&](const Point& point) {
    return kSide * point.value - stability.wander / 2 * (point.time - time) * (point.time - time);
  };
  const Point* before = nullptr;
  for (const Point& point : floor) {
    least = std::max(least, kSide * point.value - stability.drift * std::abs(point.time - time));
    if (before != nullptr && before->time < time && point.time > time) {
      const double share = (time - before->time) / (point.time - before->time);
      least = std::max(least, sagged(*before) + (sagged(point) - sagged(*before)) * share);
    }
    before = &point;
  }
  return least;
}

// A floor point, with a ceiling point further from `time` on the same side, limits how fast the offset can fall away.
// Of many points, only some are tried.
template <int kSide>
double least_beyond(const Points& floor, const Points& ceiling, double time, Stability stability) {
  constexpr std::size_t kMostTried = 48;
  double least = least_from<kSide>(floor, time, stability);
  for (std::size_t i = 0; i < floor.size(); i += floor.size() / kMostTried + 1) {
    const Point& near = floor[time > floor.back().time ? floor.size() - 1 - i : i];
    for (std::size_t j = 0; j < ceiling.size(); j += ceiling.size() / kMostTried + 1) {
      const Point& far = ceiling[j];
      if ((time - near.time) * (near.time - far.time) <= 0) continue;
      const double ratio = (time - near.time) / (near.time - far.time);
      least = std::max(least, kSide * (near.value + (near.value - far.value) * ratio) -
                                  stability.wander / 2 * (time - near.time) * (time - far.time));
    }
  }
  return least;
}

}  // namespace

Line line_over(const Points& points, double max_slope) {
  if (points.empty()) return {};
  double middle = 0;
  for (const Point& point : points) middle += point.time;
  return resting_on(points, std::clamp(slope_over(points, middle / as_real(points.size())), -max_slope, max_slope));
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

void prune_ceiling(Points& ceiling, Stability stability) { keep_hull<-1>(ceiling, stability.wander / 2); }

double most_at(const Points& ceiling, double time, Stability stability) {
  return -least_from<-1>(ceiling, time, stability);
}

Corridor::Corridor(Points floor, Points ceiling, Stability stability) : stability_(stability) {
  keep_hull<1>(floor, stability.wander / 2);
  prune_ceiling(ceiling, stability);
  floor_.assign(floor.begin(), floor.end());
  ceiling_.assign(ceiling.begin(), ceiling.end());
}

Interval Corridor::at(double time) const {
  return {least_beyond<1>(floor_, ceiling_, time, stability_), -least_beyond<-1>(ceiling_, floor_, time, stability_)};
}

}  // namespace nccl_skew
