// Each host's clock offset through the run, thinned as the run grows.
#pragma once

#include <vector>

#include "model/alignment.h"
#include "text/json_writer.h"

namespace nccl_skew::html {

class OffsetHistory {
 public:
  explicit OffsetHistory(std::size_t hosts) : hosts_(hosts) {}

  void add(const Alignment& alignment, Nanos from, Nanos to) {
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
      const auto& offsets = alignment.hosts[host].offsets;
      for (std::size_t i = 0; i < offsets.size(); ++i) {
        if (alignment.instants[i] >= from && alignment.instants[i] <= to)
          hosts_[host].add({alignment.instants[i], offsets[i]});
      }
    }
  }

  double farthest(Index host) const {
    double most = 0;
    for (const Point& point : hosts_[host].points) most = std::max(most, point.size());
    return most;
  }

  // [time, estimate, lower, upper]
  void write(JsonWriter& json, Index host) const {
    for (const Point& point : hosts_[host].points) {
      json.row(point.time, point.offset.estimate, point.offset.bounds().lower, point.offset.bounds().upper);
    }
  }

 private:
  struct Point {
    Nanos time;
    Offset offset;

    double size() const { return std::abs(as_real(offset.estimate)); }
  };

  // Each point stands for `stride` of those added, and is the farthest off of them, so that no excursion is lost.
  struct Series {
    static constexpr std::size_t kMaxPoints = 160;
    std::vector<Point> points;
    std::size_t stride = 1;
    std::size_t added = 0;

    void add(const Point& point) {
      if (added++ % stride != 0) {
        if (point.size() > points.back().size()) points.back() = point;
        return;
      }
      if (points.size() == kMaxPoints) {
        for (std::size_t i = 0; i < kMaxPoints; i += 2)
          points[i / 2] = points[points[i + 1].size() > points[i].size() ? i + 1 : i];
        points.resize(kMaxPoints / 2);
        stride *= 2;
      }
      points.push_back(point);
    }
  };

  std::vector<Series> hosts_;
};

}  // namespace nccl_skew::html
