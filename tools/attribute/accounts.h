// Everything that can be blamed has an account, which collects its excesses and the wait that leads back to it.
#pragma once

#include <deque>
#include <unordered_map>

#include "attribute/excess.h"

namespace nccl_skew {

struct Account {
  enum Type {
    kWork,   // a rank's own work before one kind of operation
    kRole,   // what a whole pipeline stage works longer than the others
    kLink,   // a link's messages of one size
    kGroup,  // a communicator's transfers of one kind
  };
  Type type = kWork;
  Index subject = 0;  // a rank, a role's first rank, or a communicator
  Link link;
  std::uint64_t site = 0;  // equal for accounts that can be compared
  Excess excess;
  Histogram
      first_messages;  // a link's excess on each operation's first sampled message, which is not the worst of many

  Total wait = 0;
  Total transfer_excess = 0;       // of a group's members, also where a link was charged for it
  std::uint32_t most_waiters = 0;  // in one operation
  std::vector<Index> chain;
  double chain_weight = 0;
};

class Accounts {
 public:
  Index open(Account::Type type, Index subject, std::uint64_t site, Link link = {}) {
    const auto [at, fresh] =
        indices_.try_emplace(hash_of(type, subject, site, link.to, link.channel), static_cast<Index>(all_.size()));
    if (fresh) all_.push_back({type, subject, link, site});
    return at->second;
  }
  Account& operator[](Index index) { return all_[index]; }
  const std::deque<Account>& all() const { return all_; }

 private:
  std::deque<Account> all_;
  std::unordered_map<std::uint64_t, Index> indices_;
};

// Time that is owed to an account.
struct Charge {
  Index account = kNobody;
  Nanos amount = 0;
};

}  // namespace nccl_skew
