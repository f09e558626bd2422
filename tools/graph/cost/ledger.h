// Follows each wait back to its causes.
//
// The waiter's critical path and the latecomer's meet at some earlier arrival. Whatever excess lies on the latecomer's
// side since then, and not on the waiter's, is why one waited for the other. The wait is shared out among those
// excesses in proportion. This is the delay analysis of Böhme and others, run forwards so that it streams.
#pragma once

#include "balance.h"
#include "paths.h"

namespace nccl_skew {

class Ledger {
 public:
  Ledger(const Shard& shard, const Options& options, Accounts& accounts)
      : shard_(shard),
        options_(options),
        accounts_(accounts),
        paths_(shard, accounts),
        counted_until_(shard, kMinTime),
        debts_(std::vector<Debt>(shard.job().ranks.size())) {}

  // Fills in each call's release and blame, and charges the accounts.
  void settle(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment,
              const NetworkState& network, Graph& graph);
  void turn(const Accounts::Renumber& renumber);
  void hand_in();

  Total caused_by(Index rank) const { return (*debts_)[rank].caused; }
  // Wait on this rank that leads back to others.
  Total relayed_by(Index rank) const { return (*debts_)[rank].relayed; }

 private:
  struct Debt {
    Total caused = 0;
    Total relayed = 0;
  };
  // An account's waits in the segment in hand. A wait is shared among many, and accounts lie far apart in memory.
  struct Due {
    Index account;
    Account::Type type;
    Index subject;
    Total shown_wait = 0;
    Total other_wait = 0;
    Total stamped_wait = 0;
  };
  // How many ranks of one operation waited mostly for one account. An operation's are a list.
  struct Waiters {
    Index account;
    std::uint32_t count;
    Index next;
  };

  const Due& book(Index account, const Operation& operation, Nanos wait, bool shown, Blame& blame);
  void post_dues();
  void settle_wait(const TimedCall& timed, const Operation& operation, Nanos counted, const RankAlignment& alignment,
                   bool shown);
  void compare_paths(const Node* late, const Node* waiter);
  // Returns the part of `counted` that the paths explain.
  Nanos share_out(const TimedCall& timed, const Operation& operation, Nanos counted, bool shown);
  void note_chain(Account& account, const Node* late, Index waiter, Nanos share);
  void note_waiter(Index operation, Index account);
  void count_waiters(const Layout& layout);

  const Shard& shard_;
  const Options& options_;
  Accounts& accounts_;
  Paths paths_;
  ByRank<Nanos> counted_until_;
  Windowed<std::vector<Debt>> debts_;  // by rank
  // While it settles.
  std::vector<Due> dues_;
  std::vector<Index> due_places_;     // by account
  std::vector<Index> first_waiters_;  // by operation
  std::vector<Waiters> waiters_;
  Balance balance_;
  std::vector<Index> chain_;
};

}  // namespace nccl_skew
