// Signed durations in fixed logarithmic buckets, eight to an octave. Only the buckets in use take memory.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "numbers.h"

namespace nccl_skew {

class Histogram {
 public:
  static constexpr int kPerOctave = 8;

  // Values under 0.27 s are summed exactly, and larger ones to a part in a hundred million.
  struct Bucket {
    int index : 16 = 0;
    std::uint64_t count : 48 = 0;
    std::int64_t beyond = 0;  // the sum of the values' distances from its edge, in its own units

    Total sum() const;
    Nanos mean() const { return static_cast<Nanos>(sum() / count); }
  };

  static int bucket_of(Nanos value);
  static Nanos lower_edge(int bucket);  // of a bucket of positive values

  void add(Nanos value);
  // Exact, so the order of merging does not matter.
  void merge(const Histogram& other);

  // The values of lower buckets than that of `size`.
  Histogram below(Nanos size) const;

  std::uint64_t count() const { return count_; }
  Nanos max() const { return max_; }
  const std::vector<Bucket>& buckets() const { return buckets_; }
  std::uint64_t count_from(int bucket) const;
  // The mean of the bucket that holds the quantile: within 12%, and far closer when the values cluster.
  Nanos quantile(double share) const {
    return nth(static_cast<std::uint64_t>(std::llround(share * as_real(count_ == 0 ? 0 : count_ - 1))));
  }
  std::optional<Nanos> percentile(double share) const { return only_if(count_ > 0, quantile(share)); }
  Nanos median_from(int bucket) const;
  auto members() { return std::tie(buckets_, count_, max_); }

 private:
  Bucket& bucket(int index);
  Nanos nth(std::uint64_t position) const;

  std::vector<Bucket> buckets_;
  std::uint64_t count_ = 0;
  Nanos max_ = 0;
};

}  // namespace nccl_skew
