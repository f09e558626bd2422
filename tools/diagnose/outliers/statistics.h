// Decides what stands out from a job's ordinary noise. The noise may have any distribution: a member is compared
// with its peers by how often each exceeds a threshold.
#pragma once

#include <optional>
#include <vector>

#include "util/histogram.h"

namespace nccl_skew {

struct Outlier {
  std::size_t member = 0;
  Nanos threshold = 0;
  std::uint64_t count = 0;  // of excesses from the threshold up
  Nanos size = 0;           // their median
};

struct Contender {
  const Histogram* sizes;
  const Histogram* trials;  // those of them that are independent of each other
  Nanos tolerance = 0;      // by this much it may always be slower
};

// Members whose excesses recur too often to be chance. `chance` is the false alarm rate allowed for each member.
// Their size must also be `headroom` times a typical member's 90th percentile.
std::vector<Outlier> find_recurring(const std::vector<Contender>& contenders, double chance, double headroom);

// Members with an excess so far beyond the others' that once is enough. Those of one `group` may share it.
std::vector<Outlier> find_gross(const std::vector<const Histogram*>& members, const std::vector<std::uint32_t>& groups);

// A second population above the noise, with a valley between them. Noise alone thins out steadily.
std::optional<Outlier> find_second_mode(const Histogram& pooled, double chance);

}  // namespace nccl_skew
