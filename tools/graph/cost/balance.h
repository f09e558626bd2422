// Sums what lies on the latecomer's path, less what lies on the waiter's, by account.
#pragma once

#include <utility>

#include "graph/accounts/accounts.h"

namespace nccl_skew {

class Balance {
 public:
  void add(Index account, Nanos amount) {
    if (account >= places_.size()) places_.resize(account + 1, kNobody);
    if (places_[account] == kNobody) {
      places_[account] = static_cast<Index>(entries_.size());
      entries_.push_back({account});
    }
    Nanos& sum = entries_[places_[account]].amount;
    sum = wrapping_add(sum, amount);
  }
  // Each account once, in the order in which they were first added.
  const std::vector<Charge>& entries() const { return entries_; }
  // The sum of those above zero.
  double owed() const {
    double sum = 0;
    for (const Charge& entry : entries_) sum += as_real(std::max<Nanos>(entry.amount, 0));
    return sum;
  }
  void clear() {
    for (const Charge& entry : entries_) places_[entry.account] = kNobody;
    entries_.clear();
  }

 private:
  std::vector<Index> places_;  // by account
  std::vector<Charge> entries_;
};

}  // namespace nccl_skew
