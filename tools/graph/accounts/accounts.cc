#include "accounts.h"

namespace nccl_skew {

Index Accounts::open(const AccountKey& key) {
  const auto [index, fresh] = index_.add(hash_of(key.type, key.subject, key.site, key.link.to, key.link.channel));
  if (fresh) all_.push_back({key});
  return index;
}

void Accounts::hand_in(Workers& workers) {
  workers.hand_in<Account>(all_, [&](Account& theirs) {
    Account& own = all_[open(theirs)];
    own.wait += theirs.wait;
    own.shown_wait += theirs.shown_wait;
    own.stamped_wait += theirs.stamped_wait;
    own.delay += theirs.delay;
    own.offer_chain(theirs.chain, theirs.chain_weight);
    own.most_waiters = std::max(own.most_waiters, theirs.most_waiters);
    if (theirs.excess.sizes().count() == 0) return;
    own.excess = std::move(theirs.excess);
    own.first_messages = std::move(theirs.first_messages);
    own.transfer_excess = theirs.transfer_excess;
  });
  if (workers.leads()) return;
  for (Account& account : all_) account.wait = account.shown_wait = account.stamped_wait = account.delay = 0;
}

std::vector<const Account*> Accounts::of_type(AccountKey::Type type) const {
  std::vector<const Account*> found;
  for (const Account& account : all_) {
    if (account.type == type) found.push_back(&account);
  }
  std::ranges::sort(found, {}, [](const Account* account) -> const AccountKey& { return *account; });
  return found;
}

}  // namespace nccl_skew
