// Finds quantiles of time among weights that are spread over the workers, without moving them.
#pragma once

#include "nccl_skew/time.h"
#include "workers.h"

namespace nccl_skew {

class TimeWeights {
 public:
  // In the order of time.
  void add(Nanos time, std::uint64_t weight) {
    times_.push_back(time);
    sums_.push_back(sums_.back() + weight);
  }

  // All workers' weight before each of the times.
  std::vector<std::uint64_t> before(Workers& workers, const std::vector<Nanos>& times) const;
  // For each amount, the earliest time from `first` that has that much weight before it, or else `last`.
  std::vector<Nanos> reaching(Workers& workers, const std::vector<std::uint64_t>& amounts, Nanos first,
                              Nanos last) const;

 private:
  std::vector<Nanos> times_;
  std::vector<std::uint64_t> sums_{0};
};

}  // namespace nccl_skew
