// Everything that can be blamed has an account, which collects its excesses and the wait that leads back to it.
#pragma once

#include <deque>
#include <functional>

#include "excess.h"
#include "parallel/workers.h"
#include "util/key_index.h"
#include "util/windowed.h"

namespace nccl_skew {

struct AccountKey {
  enum Type {
    kWork,     // a rank's own work before one kind of operation
    kRole,     // what a whole pipeline stage works longer than the others
    kLink,     // a link's messages of one size
    kGroup,    // a communicator's transfers of one kind
    kUnseen,   // a communicator's waits for its members that have no trace
    kTraffic,  // how many operations a communicator with links had
  };
  Type type = kWork;
  Index subject = 0;  // a rank, a role's first rank, or a communicator
  Link link;
  std::uint64_t site = 0;  // equal for accounts that can be compared

  auto operator<=>(const AccountKey&) const = default;
};

// One shard measures its excesses. Any may charge it with wait.
struct Account : AccountKey {
  Total wait = 0;
  Total shown_wait = 0;    // of the ranks and communicators that are shown
  Total stamped_wait = 0;  // as it was seen, where bursts stand for more
  Nanos delay = 0;         // that it added to transfers, whether or not anything waited for them
  // A link's sampled operations, and what its messages' excess comes to over all of their steps.
  Total operations = 0;
  Total drag = 0;
  double chain_weight = 0;
  std::uint32_t most_waiters = 0;  // in one operation
  std::vector<Index> chain;

  Excess excess;
  // A link's excess on each operation's first sampled message, which is not the worst of many.
  Histogram first_messages;
  Total transfer_excess = 0;  // of a group's members, also where a link was charged for it

  // Keeps the weightier chain.
  void offer_chain(const std::vector<Index>& other, double weight) {
    if (weight < chain_weight || (weight == chain_weight && other >= chain)) return;
    chain = other;
    chain_weight = weight;
  }
  auto members() {
    return std::tie(static_cast<AccountKey&>(*this), wait, shown_wait, stamped_wait, delay, operations, drag,
                    chain_weight, most_waiters, chain, excess, first_messages, transfer_excess);
  }
};

// Time that is owed to an account.
struct Charge {
  Index account = kNobody;
  Nanos amount = 0;
};

// A charge as it passes between shards, which number their accounts differently.
struct NamedCharge {
  AccountKey account;
  Nanos amount = 0;

  void keep_larger(const NamedCharge& other) {
    if (std::tie(other.amount, account) > std::tie(amount, other.account)) *this = other;
  }
};

class Accounts {
 public:
  // An account's new number, from its old one.
  using Renumber = std::function<Index(Index)>;

  Index open(const AccountKey& key) { return open_in(*books_, key); }
  const Account& operator[](Index index) const { return books_->values()[index]; }
  std::size_t size() const { return books_->values().size(); }
  [[gnu::always_inline]] void change(Index index, const auto& how) {
    books_.change([&](Book& book) { how(book.values()[&book == &*books_ ? index : recent_of(book, index)]); });
  }
  // Moves the window on. Accounts that nothing was booked to since the last turn are closed.
  Renumber turn();

  NamedCharge name(Charge charge) const {
    return charge.amount > 0 ? NamedCharge{(*this)[charge.account], charge.amount} : NamedCharge{};
  }
  Charge adopt(const NamedCharge& named) {
    return named.amount > 0 ? Charge{open(named.account), named.amount} : Charge{};
  }

  // Merges all shards' into the leader's.
  void hand_in(Workers& workers);
  // In the order of their keys.
  std::vector<const Account*> of_type(AccountKey::Type type) const;

 private:
  using Book = Keyed<Account, std::deque<Account>>;
  static Index open_in(Book& book, const AccountKey& key);
  Index recent_of(Book& recent, Index index);

  Windowed<Book> books_;
  std::vector<Index> recent_numbers_;  // by the whole window's
};

}  // namespace nccl_skew
