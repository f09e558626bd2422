// Finds the accounts that stand out, and sums them up for a finding.
#pragma once

#include <functional>

#include "graph/accounts/accounts.h"
#include "model/report/thresholds.h"
#include "statistics.h"

namespace nccl_skew {

// An account, or several of one subject together, that stands out.
struct Suspect {
  std::vector<const Account*> accounts;
  Excess excess;
  Outlier outlier;
  bool steady = false;              // on average, whatever its single occurrences look like
  Nanos last_elsewhere = kMinTime;  // when it last stood out at a site that costs less
};

// Compares the accounts within each pool, then each subject's accounts together. One suspect at most for a subject.
struct Comparison {
  std::function<std::uint64_t(const Account&)> subject;
  std::function<std::uint64_t(const Account&)> peers;  // accounts are compared if this and their site are equal
  std::function<std::uint32_t(const Account&)>
      neighbours;  // if set, one gross excess is enough, and these may share it
  // If set: the largest excess of each step, over all of the subject's accounts.
  std::function<Histogram(const Account&)> peaks;
  double tolerance = 0;                    // the share by which a subject may always be slower
  double headroom = threshold::kHeadroom;  // a finding is at least this many times the peers' 90th percentile
};
std::vector<Suspect> find_suspects(std::vector<const Account*> all, const Comparison& comparison);

// Everything but its kind, culprits and words.
Finding summarise(Cause cause, const std::vector<const Suspect*>& suspects);
// "41.0 ms each time", "41.0 ms every 10th time"
std::string describe_size(const Finding& finding);

}  // namespace nccl_skew
