// What each GPU ran before NCCL's kernels.
#pragma once

#include <map>
#include <string>

#include "util/numbers.h"

namespace nccl_skew {

struct KernelLog {
  struct Mean {
    double sum = 0;
    double weight = 0;

    void add(double value, double share) {
      sum += value * share;
      weight += share;
    }
    void add(const Mean& other) { add(other.value(), other.weight); }
    double value() const { return weight > 0 ? sum / weight : 0; }
  };

  // Weighted by the wait that followed.
  struct Prelude {
    Mean length;
    Mean idle;
  };
  using Preludes = std::map<std::pair<std::string, std::string>, Prelude>;  // by longest and last kernel
  struct Habits {
    Preludes late;
    std::map<std::string, Mean> lengths;  // of each kernel, where it was the longest
  };

  std::map<Index, Habits> ranks;
  std::uint64_t timed = 0;  // operations that only CUPTI timed
  std::uint64_t dropped = 0;
};

}  // namespace nccl_skew
