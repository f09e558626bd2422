#include "stability.h"

namespace nccl_skew::timesync {
namespace {

double second_difference(const std::vector<double>& x, std::size_t i, std::size_t m) {
  return x[i + 2 * m] - 2 * x[i + m] + x[i];
}

class MeanSquare {
 public:
  void add(double value) {
    sum_ += value * value;
    ++count_;
  }
  std::optional<double> root(double divisor) const {
    return count_ > 0 ? std::optional(std::sqrt(sum_ / (as_real(count_) * divisor))) : std::nullopt;
  }

 private:
  double sum_ = 0;
  std::size_t count_ = 0;
};

// A window covers the tail of one block of its own length and the head of the next. So the extremes of every tail
// and the running extremes of the head give each window's, with no branch that depends on the data.
double widest_window(const std::vector<double>& x, std::size_t length) {
  std::vector<Interval> tails(length);
  double widest = 0;
  for (std::size_t block = 0; block + length <= x.size(); block += length) {
    Interval range{kInfinity, -kInfinity};
    for (std::size_t i = length; i-- > 0;) tails[i] = range = range.with(x[block + i]);
    widest = std::max(widest, range.upper - range.lower);
    range = {kInfinity, -kInfinity};
    for (std::size_t i = 1, last = block + length; i < length && last < x.size(); ++i, ++last) {
      range = range.with(x[last]);
      widest = std::max(widest, std::max(range.upper, tails[i].upper) - std::min(range.lower, tails[i].lower));
    }
  }
  return widest;
}

}  // namespace

std::optional<double> mtie(const Runs& runs, std::size_t m) {
  std::optional<double> widest;
  for (const auto& x : runs) {
    if (x.size() > m) widest = std::max(widest.value_or(0), widest_window(x, m + 1));
  }
  return widest;
}

std::optional<double> tdev(const Runs& runs, std::size_t m) {
  MeanSquare sums;
  for (const auto& x : runs) {
    double sum = 0;
    for (std::size_t i = 0; i + 2 * m < x.size(); ++i) {
      sum += second_difference(x, i, m) - (i >= m ? second_difference(x, i - m, m) : 0);
      if (i + 1 >= m) sums.add(sum);
    }
  }
  return sums.root(6 * as_real(m) * as_real(m));
}

std::optional<double> adev(const Runs& runs, std::size_t m, std::size_t stride) {
  MeanSquare differences;
  for (const auto& x : runs) {
    for (std::size_t i = 0; i + 2 * m < x.size(); i += stride) differences.add(second_difference(x, i, m));
  }
  return differences.root(2 * as_real(m) * as_real(m));
}

Runs resample(const std::vector<Piece>& pieces, Nanos interval, double ppb) {
  constexpr double kLongestStride = 4;
  Runs runs;
  for (const Piece piece : pieces) {
    const Sample* previous = nullptr;
    for (const Sample& sample : piece) {
      const double value = as_real(wrapping_sub(sample.offset, piece.front().offset)) -
                           ppb * 1e-9 * as_real(sample.time - piece.front().time);
      const double strides =
          previous != nullptr ? std::round(as_real(sample.time - previous->time) / as_real(interval)) : kInfinity;
      if (strides == 0) continue;
      if (strides > kLongestStride) {
        runs.emplace_back();
      } else {
        const double from = runs.back().back();
        for (int i = 1; i < strides; ++i) runs.back().push_back(from + (value - from) * i / strides);
      }
      runs.back().push_back(value);
      previous = &sample;
    }
  }
  return runs;
}

std::vector<StabilityPoint> stability_of(const Runs& runs, Nanos interval) {
  std::vector<StabilityPoint> points;
  for (std::size_t decade = 1;; decade *= 10) {
    for (const std::size_t m : {decade, 2 * decade, 5 * decade}) {
      const std::optional<double> widest = mtie(runs, m);
      if (!widest) return points;
      StabilityPoint point{as_real(m) * as_real(interval) / kSecond, *widest, tdev(runs, m)};
      // A run that is too short for this tau still shows how far the clock moves within it.
      if (!points.empty()) point.mtie_ns = std::max(point.mtie_ns, points.back().mtie_ns);
      if (const auto deviation = adev(runs, m)) point.adev = *deviation / as_real(interval);
      points.push_back(point);
    }
  }
}

}  // namespace nccl_skew::timesync
