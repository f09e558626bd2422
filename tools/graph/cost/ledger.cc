#include "ledger.h"

#include <utility>

namespace nccl_skew {

[[gnu::always_inline]] inline const Ledger::Due& Ledger::book(Index account, const Operation& operation, Nanos wait,
                                                              bool shown, Blame& blame) {
  Index& place = due_places_[account];
  if (place == kNobody) {
    place = static_cast<Index>(dues_.size());
    dues_.push_back({account, accounts_[account].type, accounts_[account].subject});
  }
  Due& due = dues_[place];
  due.stamped_wait += wait;
  (shown ? due.shown_wait : due.other_wait) += operation.weighed(wait);
  (due.type == Account::kLink || due.type == Account::kGroup ? blame.network_jitter : blame.arrival_jitter) += wait;
  return due;
}

void Ledger::post_dues() {
  for (const Due& due : dues_) {
    due_places_[due.account] = kNobody;
    accounts_.change(due.account, [&](Account& account) {
      account.wait += due.shown_wait + due.other_wait;
      account.shown_wait += due.shown_wait;
      account.stamped_wait += due.stamped_wait;
    });
    if (due.type == Account::kWork) debts_.change([&](auto& debts) { debts[due.subject].caused += due.shown_wait; });
  }
  dues_.clear();
}

// Stepping back from the later of the two finds where the paths meet.
void Ledger::compare_paths(const Node* late, const Node* waiter) {
  balance_.clear();
  for (int step = 0; step < Paths::kMaxSteps && late != waiter; ++step) {
    const bool on_late_side = waiter == nullptr || (late != nullptr && late->place() > waiter->place());
    const Node*& node = on_late_side ? late : waiter;
    for (int cause = 0; cause < Node::kCauses; ++cause) {
      const Nanos amount = node->amounts[cause];
      if (amount > 0) balance_.add(node->accounts[cause], on_late_side ? amount : -amount);
    }
    node = node->parent;
  }
}

// Keeps one chain for each account, for its finding to show: a costly one, and by preference one with some length.
void Ledger::note_chain(Account& account, const Node* late, Index waiter, Nanos share) {
  constexpr std::size_t kWorthShowing = 4;
  if (account.type != Account::kWork || as_real(share) * kWorthShowing < account.chain_weight) return;
  chain_.assign(1, waiter);
  for (int step = 0; step < Paths::kMaxSteps && late != nullptr && chain_.back() != account.subject;
       ++step, late = late->parent) {
    chain_.erase(std::ranges::find(chain_, late->name.rank), chain_.end());
    chain_.push_back(late->name.rank);
  }
  if (chain_.back() == account.subject)
    account.offer_chain(chain_, as_real(share) * as_real(std::min(chain_.size(), kWorthShowing)));
}

void Ledger::note_waiter(Index operation, Index account) {
  Index at = first_waiters_[operation];
  while (at != kNobody && waiters_[at].account != account) at = waiters_[at].next;
  if (at != kNobody) {
    ++waiters_[at].count;
  } else {
    waiters_.push_back({account, 1, std::exchange(first_waiters_[operation], static_cast<Index>(waiters_.size()))});
  }
}

void Ledger::count_waiters(const Layout& layout) {
  using Counts = std::vector<std::pair<AccountKey, std::uint32_t>>;
  std::vector<Counts> shared(first_waiters_.size());
  const auto note = [&](Index index, std::uint32_t count) {
    accounts_.change(index, [&](Account& account) { account.most_waiters = std::max(account.most_waiters, count); });
  };
  for (Index operation = 0; operation < first_waiters_.size(); ++operation) {
    const bool spans = shard_.spans(layout.operations()[operation].communicator);
    for (Index at = first_waiters_[operation]; at != kNobody; at = waiters_[at].next) {
      const auto [account, count, next] = waiters_[at];
      spans ? void(shared[operation].emplace_back(accounts_[account], count)) : note(account, count);
    }
  }
  layout.collect(shared, [](Counts& into, const Counts& more) {
    for (const auto& [key, count] : more) {
      const auto found = std::ranges::find(into, key, &Counts::value_type::first);
      found != into.end() ? void(found->second += count) : void(into.emplace_back(key, count));
    }
  });
  for (const Counts& counts : shared) {
    for (const auto& [key, count] : counts) note(accounts_.open(key), count);
  }
}

Nanos Ledger::share_out(const TimedCall& timed, const Operation& operation, Nanos counted, bool shown) {
  Blame& blame = timed.call->blame;
  const double scale = as_real(counted) / std::max(balance_.owed(), as_real(timed.release - timed.node.arrival));
  Nanos explained = 0;
  Nanos largest = 0;
  Total relayed = 0;
  for (const Charge& entry : balance_.entries()) {
    const Nanos share = std::min(static_cast<Nanos>(as_real(entry.amount) * scale), counted - explained);
    if (share <= 0) continue;
    const Due& account = book(entry.account, operation, share, shown, blame);
    explained += share;
    if (account.type == Account::kUnseen || account.subject != blame.waited_for) relayed += operation.weighed(share);
    if (share > largest)
      blame.culprit = account.type == Account::kGroup || account.type == Account::kUnseen ? kNobody : account.subject;
    largest = std::max(largest, share);
    if (2 * share < counted) continue;
    note_waiter(timed.operation, entry.account);
    accounts_.change(entry.account,
                     [&](Account& own) { note_chain(own, timed.releaser->node, timed.node.name.rank, share); });
  }
  debts_.change([&](auto& debts) { debts[blame.waited_for].relayed += relayed; });
  if (largest < counted - explained) blame.culprit = blame.waited_for;
  return explained;
}

void Ledger::settle_wait(const TimedCall& timed, const Operation& operation, Nanos counted,
                         const RankAlignment& alignment, bool shown) {
  const Releaser& late = *timed.releaser;
  Blame& blame = timed.call->blame;
  blame.waited_for = late.rank;
  compare_paths(late.node, &timed.node);
  const Nanos rest = counted - share_out(timed, operation, counted, shown);
  // How much of a wait could be the two timers' error, by the tighter of two paths between them.
  const bool same_host = shard_.job().ranks[timed.node.name.rank].host == shard_.job().ranks[late.rank].host;
  const double bound = std::min(late.error - alignment.error.lower,
                                same_host ? late.host_error - alignment.host_error.lower : kInfinity);
  // What no excess explains is the job's ordinary unevenness, if it is real at all.
  if (as_real(timed.release - timed.node.arrival) > bound) {
    blame.arrival_jitter += rest;
    if (shown) debts_.change([&](auto& debts) { debts[late.rank].caused += operation.weighed(rest); });
  } else {
    blame.unresolved = rest;
  }
}

void Ledger::settle(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment,
                    const NetworkState& network, Graph& graph) {
  paths_.extend(layout, outcomes, network, graph);
  TimedCalls& timed_calls = graph.timed_calls();
  std::vector<const TimedCall*> by_arrival;
  first_waiters_.assign(outcomes.size(), kNobody);
  waiters_.clear();
  due_places_.resize(accounts_.size(), kNobody);
  for (const Index rank : shard_.ranks()) {
    // A GPU in several operations at once loses that time once.
    Nanos& until = counted_until_[rank];
    Lookahead<Call::kBlame, TimedCall> ahead(timed_calls.by_rank, rank);
    by_arrival.clear();
    for (const TimedCall& timed : timed_calls.by_rank[rank]) by_arrival.push_back(&timed);
    const auto arrival = [](const TimedCall* timed) { return timed->node.arrival; };
    if (!std::ranges::is_sorted(by_arrival, {}, arrival)) std::ranges::stable_sort(by_arrival, {}, arrival);
    for (const TimedCall* next : by_arrival) {
      const TimedCall& timed = *next;
      ahead.step();
      timed.call->release = timed.release;
      const Charge transfer = network.excess_transfers[timed.operation];
      const Nanos end = timed.release + std::min(transfer.amount, std::max<Nanos>(timed.finish - timed.release, 0));
      const Nanos wait = timed.release - std::clamp(until, timed.node.arrival, timed.release);
      const Nanos excess = end - std::clamp(until, timed.release, end);
      until = std::max(until, end);
      if (!outcomes[timed.operation].in_time) continue;
      const bool shown = outcomes[timed.operation].wanted && options_.wants_rank(rank);
      const Operation& operation = layout.operations()[timed.operation];
      if (excess > 0) book(transfer.account, operation, excess, shown, timed.call->blame);
      if (timed.releaser != nullptr) settle_wait(timed, operation, wait, alignment.ranks[rank], shown);
      if (!shown) timed.call->blame = {};
    }
  }
  post_dues();
  count_waiters(layout);
  paths_.keep();
}

void Ledger::turn(const Accounts::Renumber& renumber) {
  debts_.turn(std::vector<Debt>(debts_->size()));
  paths_.renumber(renumber);
}

void Ledger::hand_in() {
  std::vector<Debt>& debts = *debts_;
  std::vector<std::pair<Index, Debt>> owed;
  for (Index rank = 0; rank < debts.size() && !shard_.workers().leads(); ++rank) {
    if (debts[rank].caused != 0 || debts[rank].relayed != 0) owed.emplace_back(rank, std::exchange(debts[rank], {}));
  }
  for (const auto& [rank, debt] : shard_.workers().to_leader(std::move(owed))) {
    debts[rank].caused += debt.caused;
    debts[rank].relayed += debt.relayed;
  }
}

}  // namespace nccl_skew
