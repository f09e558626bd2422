// Small numeric tools that several stages share.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew {

using Index = std::uint32_t;
inline constexpr Index kNobody = ~Index{0};

// Wait summed over 100,000 GPUs passes 64 bits in a day.
using Total = __int128_t;
inline constexpr Nanos kMinTime = std::numeric_limits<Nanos>::min();
inline constexpr Nanos kMaxTime = std::numeric_limits<Nanos>::max();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Saturates at 36 years, so that a few of them can be added safely.
inline Nanos to_nanos(double value) {
  constexpr double kLimit = 0x1p60;
  return std::isnan(value) ? 0 : static_cast<Nanos>(std::clamp(value, -kLimit, kLimit) + (value < 0 ? -0.5 : 0.5));
}

constexpr double as_real(auto value) { return static_cast<double>(value); }

struct Interval {
  double lower = -kInfinity;
  double upper = kInfinity;

  bool finite() const { return std::isfinite(lower) && std::isfinite(upper); }
  Interval operator+(double shift) const { return {lower + shift, upper + shift}; }
  Interval widened(double margin) const { return {lower - margin, upper + margin}; }
  Interval with(double value) const { return {std::min(lower, value), std::max(upper, value)}; }
  // How far the whole interval is from zero.
  double clearance() const { return std::max({lower, -upper, 0.0}); }
};

// An element of `values`, rounding down, or 0 for none. It reorders them.
template <class T>
T quantile(std::vector<T>& values, double share) {
  if (values.empty()) return T{};
  const auto nth = values.begin() + static_cast<std::ptrdiff_t>(share * as_real(values.size() - 1));
  std::nth_element(values.begin(), nth, values.end());
  return *nth;
}

// The lower median: with half the values pushed up by a fault, it is still a sound one.
template <class T>
T median(std::vector<T> values) {
  return quantile(values, 0.5);
}

template <class T>
T median_deviation(std::vector<T> values) {
  const T centre = quantile(values, 0.5);
  for (T& value : values) value = std::abs(value - centre);
  return values.empty() ? T{} : quantile(values, 0.5 + 0.5 / as_real(values.size()));
}

template <class T>
std::optional<T> only_if(bool known, T value) {
  return known ? std::optional(value) : std::nullopt;
}

template <class... Parts>
constexpr std::uint64_t hash_of(Parts... parts) {
  std::uint64_t hash = 0x243f6a8885a308d3;
  ((hash = (hash ^ static_cast<std::uint64_t>(parts)) * 0x9e3779b97f4a7c15, hash ^= hash >> 29), ...);
  return hash;
}

// Sizes within a quarter of an octave share a class. So do all up to 4 KiB, where latency is all that counts.
inline int size_class(std::uint64_t bytes) {
  if (bytes <= 4096) return 0;
  const int octave = static_cast<int>(std::bit_width(bytes)) - 1;
  const std::uint64_t top = bytes << (63 - octave) >> 32;  // from 2^31, against that times the fourth roots of two
  return 4 * octave + (top > 2553802833 ? 1 : 0) + (top > 3037000499 ? 1 : 0) + (top > 3611622602 ? 1 : 0);
}

class DisjointSets {
 public:
  explicit DisjointSets(std::size_t size) : parent_(size) { std::iota(parent_.begin(), parent_.end(), 0U); }

  // The set's lowest member.
  std::uint32_t find(std::size_t item) {
    while (parent_[item] != item) item = parent_[item] = parent_[parent_[item]];
    return parent_[item];
  }
  void join(std::size_t a, std::size_t b) {
    const std::uint32_t first = find(a);
    const std::uint32_t second = find(b);
    parent_[std::max(first, second)] = std::min(first, second);
  }

 private:
  std::vector<std::uint32_t> parent_;
};

}  // namespace nccl_skew
