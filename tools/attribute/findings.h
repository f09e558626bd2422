// Turns the accounts that stand out into findings, one for each cause and culprit.
#pragma once

#include <functional>

#include "attribute/ledger.h"
#include "attribute/network.h"
#include "attribute/outliers.h"
#include "attribute/work.h"

namespace nccl_skew {

// The chance of a false finding in a healthy job, for each family of tests.
inline constexpr double kFalseAlarmChance = 1e-3;

std::vector<Finding> find_late_ranks(const Job& job, const Accounts& accounts, const Roles& roles,
                                     const WorkMeter& work, const Ledger& ledger);
std::vector<Finding> find_slow_network(const Job& job, const Accounts& accounts, const NetworkMeter& network,
                                       Nanos run_length);

// An account, or several of one subject together, that stands out.
struct Suspect {
  std::vector<const Account*> accounts;
  Excess excess;
  Outlier outlier;
};

// Compares the accounts within each pool, then each subject's accounts together. One suspect at most for a subject.
struct Comparison {
  std::function<std::uint64_t(const Account&)> subject;
  std::function<std::uint64_t(const Account&)> peers;  // accounts are compared if this and their site are equal
  std::function<std::uint32_t(const Account&)>
      neighbours;         // if set, one gross excess is enough, and these may share it
  double headroom = 1.5;  // a finding is at least this many times the peers' 90th percentile
};
std::vector<Suspect> find_suspects(const Accounts& accounts, Account::Type type, const Comparison& comparison);

// Everything but its kind, culprits and words.
Finding summarise(Cause cause, const std::vector<const Suspect*>& suspects);
// "41.0 ms each time", "41.0 ms every 10th time"
std::string describe_size(const Finding& finding);

}  // namespace nccl_skew
