// Finds the ranks whose own work stands out from a job's ordinary unevenness.
#pragma once

#include <deque>
#include <set>

#include "diagnose/outliers/outliers.h"
#include "graph/work/work.h"

namespace nccl_skew {

struct SlowRanks {
  std::vector<const Account*> accounts;  // of all ranks' work, without rank 0's chores
  std::vector<Suspect> suspects;         // one at most for a rank
  std::deque<Account> trimmed;           // which those may point into
  std::set<Index> slow_on_average;
};

SlowRanks find_slow_ranks(const Job& job, const Accounts& accounts, const Roles& roles,
                          const std::vector<Speed>& speeds, const Report& report);

}  // namespace nccl_skew
