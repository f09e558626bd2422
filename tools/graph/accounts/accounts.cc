#include "accounts.h"

namespace nccl_skew {

Index Accounts::open_in(Book& book, const AccountKey& key) {
  return book.add(hash_of(key.type, key.subject, key.site, key.link.to, key.link.channel), key);
}

Index Accounts::recent_of(Book& recent, Index index) {
  if (index >= recent_numbers_.size()) recent_numbers_.resize(size(), kNobody);
  Index& number = recent_numbers_[index];
  return number = number != kNobody ? number : open_in(recent, (*this)[index]);
}

Accounts::Renumber Accounts::turn() {
  std::vector<AccountKey> keys(books_->values().begin(), books_->values().end());
  books_.turn();
  recent_numbers_.clear();
  return [this, keys = std::move(keys)](Index old) { return old != kNobody ? open(keys[old]) : kNobody; };
}

void Accounts::hand_in(Workers& workers) {
  std::deque<Account>& all = books_->values();
  workers.hand_in<Account>(all, [&](Account& theirs) {
    Account& own = all[open(theirs)];
    own.wait += theirs.wait;
    own.shown_wait += theirs.shown_wait;
    own.stamped_wait += theirs.stamped_wait;
    own.delay += theirs.delay;
    own.operations += theirs.operations;
    own.drag += theirs.drag;
    own.offer_chain(theirs.chain, theirs.chain_weight);
    own.most_waiters = std::max(own.most_waiters, theirs.most_waiters);
    if (theirs.excess.sizes().count() == 0) return;
    own.excess = std::move(theirs.excess);
    own.first_messages = std::move(theirs.first_messages);
    own.transfer_excess = theirs.transfer_excess;
  });
  if (workers.leads()) return;
  for (Account& account : all)
    account.wait = account.shown_wait = account.stamped_wait = account.operations = account.drag = account.delay = 0;
}

std::vector<const Account*> Accounts::of_type(AccountKey::Type type) const {
  std::vector<const Account*> found;
  for (const Account& account : books_->values()) {
    if (account.type == type) found.push_back(&account);
  }
  std::ranges::sort(found, {}, [](const Account* account) -> const AccountKey& { return *account; });
  return found;
}

}  // namespace nccl_skew
