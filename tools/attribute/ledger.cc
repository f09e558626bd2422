#include "attribute/ledger.h"

#include <utility>

namespace nccl_skew {

std::vector<Ledger::NodeId> Ledger::extend_paths(const NetworkState& network, const std::vector<Index>& order,
                                                 const std::vector<Stay>& stays) {
  nodes_.erase(nodes_.begin(), nodes_.begin() + (segment_start_ - first_node_));
  first_node_ = segment_start_;
  segment_start_ = first_node_ + std::ssize(nodes_);

  std::vector<NodeId> ids(stays.size(), -1);
  std::vector<Index> waiting(job_.ranks.size(), kNobody);  // each rank's stay with the latest release, until it is past
  const auto resume = [&](Index rank) {
    const Stay& stay = stays[waiting[rank]];
    if (stay.releaser != kNobody && ids[stay.releaser] >= 0) heads_[rank].node = ids[stay.releaser];
    heads_[rank].transfer = network.excess_transfers[stay.operation];
    if (heads_[rank].transfer.amount > 0)
      heads_[rank].transfer.amount += stay.lag;  // ranks behind a slow link finish last
    waiting[rank] = kNobody;
  };
  for (const Index index : order) {
    const Stay& stay = stays[index];
    const Index rank = stay.visit->rank;
    if (waiting[rank] != kNobody && stays[waiting[rank]].visit->release < stay.visit->arrival) resume(rank);
    ids[index] = first_node_ + std::ssize(nodes_);
    nodes_.push_back({heads_[rank].node, rank, {stay.own, stay.role, stay.network, heads_[rank].transfer}});
    heads_[rank] = {ids[index]};
    if (waiting[rank] == kNobody || stay.visit->release >= stays[waiting[rank]].visit->release) waiting[rank] = index;
  }
  for (Index rank = 0; rank < waiting.size(); ++rank) {
    if (waiting[rank] != kNobody) resume(rank);
  }
  return ids;
}

// Nodes are numbered in time order, so stepping back from the later of the two finds where the paths meet.
void Ledger::compare_paths(NodeId late, NodeId waiter) {
  for (const Index account : touched_) balance_[account] = 0;
  touched_.clear();
  for (int step = 0; step < kMaxSteps && late != waiter && std::max(late, waiter) >= first_node_; ++step) {
    const bool on_late_side = late > waiter;
    NodeId& id = on_late_side ? late : waiter;
    for (const Charge& charge : node(id).charges) {
      if (charge.amount <= 0 || charge.account == kNobody) continue;
      if (balance_[charge.account] == 0) touched_.push_back(charge.account);
      balance_[charge.account] = wrapping_add(balance_[charge.account], on_late_side ? charge.amount : -charge.amount);
    }
    id = node(id).parent;
  }
}

// Keeps one chain for each account, for its finding to show: a costly one, and by preference one with some length.
void Ledger::note_chain(Index account, NodeId late, Index waiter, Nanos share) {
  constexpr std::size_t kWorthShowing = 4;
  Account& owner = accounts_[account];
  if (owner.type != Account::kWork || as_real(share) * kWorthShowing <= owner.chain_weight) return;
  std::vector<Index> chain{waiter};
  for (int step = 0; step < kMaxSteps && late >= first_node_ && chain.back() != owner.subject;
       ++step, late = node(late).parent) {
    chain.erase(std::find(chain.begin(), chain.end(), node(late).rank), chain.end());
    chain.push_back(node(late).rank);
  }
  const double weight = as_real(share) * as_real(std::min(chain.size(), kWorthShowing));
  if (chain.back() != owner.subject || weight <= owner.chain_weight) return;
  owner.chain = std::move(chain);
  owner.chain_weight = weight;
}

Nanos Ledger::share_out(NodeId late, Nanos wait, Nanos counted, Visit& waiter) {
  double owed = 0;
  for (const Index account : touched_) owed += as_real(std::max<Nanos>(balance_[account], 0));
  const double scale = as_real(counted) / std::max(owed, as_real(wait));
  Nanos explained = 0;
  Nanos largest = 0;
  for (const Index index : touched_) {
    const Nanos share =
        std::min(static_cast<Nanos>(as_real(std::exchange(balance_[index], 0)) * scale), counted - explained);
    if (share <= 0) continue;
    Account& account = accounts_[index];
    const bool work = account.type == Account::kWork || account.type == Account::kRole;
    explained += share;
    account.wait += share;
    (work ? waiter.blame.arrival_jitter : waiter.blame.network_jitter) += share;
    if (account.type == Account::kWork) caused_[account.subject] += share;
    if (work && account.subject != waiter.blame.waited_for) relayed_[waiter.blame.waited_for] += share;
    if (share > largest) waiter.blame.culprit = account.type == Account::kGroup ? kNobody : account.subject;
    largest = std::max(largest, share);
    if (2 * share < counted) continue;
    Waiters& waiters = waiters_[index];
    waiters = {operation_count_, waiters.operation == operation_count_ ? waiters.count + 1 : 1};
    account.most_waiters = std::max(account.most_waiters, waiters.count);
    note_chain(index, late, waiter.rank, share);
  }
  if (largest < counted - explained) waiter.blame.culprit = waiter.blame.waited_for;
  return explained;
}

// How much of a wait could be the two timers' error, by the tighter of two paths between them.
double Ledger::error_bound(const Alignment& alignment, Index waiter, Index late) const {
  const RankAlignment& first = alignment.ranks[waiter];
  const RankAlignment& second = alignment.ranks[late];
  const bool same_host = job_.ranks[waiter].host == job_.ranks[late].host;
  return std::min(second.error.upper - first.error.lower,
                  same_host ? second.host_error.upper - first.host_error.lower : kInfinity);
}

void Ledger::settle(const Segment& segment, const Alignment& alignment, const NetworkState& network,
                    const std::vector<Index>& order, const std::vector<Stay>& stays) {
  const std::vector<NodeId> ids = extend_paths(network, order, stays);
  balance_.resize(accounts_.all().size());
  waiters_.resize(accounts_.all().size());

  // A GPU in several operations at once loses that time once.
  std::vector<std::pair<Nanos, Nanos>> counted(stays.size());
  for (const Index index : order) {
    const Visit& visit = *stays[index].visit;
    Nanos& until = counted_until_[visit.rank];
    const Nanos end = visit.release + std::min(network.excess_transfers[stays[index].operation].amount,
                                               std::max<Nanos>(stays[index].finish - visit.release, 0));
    counted[index] = {visit.release - std::clamp(until, visit.arrival, visit.release),
                      end - std::clamp(until, visit.release, end)};
    until = std::max(until, end);
  }

  bool wanted = false;
  for (Index index = 0; index < stays.size(); ++index) {
    const Stay& stay = stays[index];
    Visit& visit = *stay.visit;
    if (index == 0 || stay.operation != stays[index - 1].operation) {
      wanted = options_.wants(segment.operations[stay.operation]);
      ++operation_count_;
    }
    if (!wanted || !options_.wants_rank(visit.rank)) continue;
    const auto [wait, excess] = counted[index];
    if (excess > 0) {
      visit.blame.network_jitter = excess;
      accounts_[network.excess_transfers[stay.operation].account].wait += excess;
    }
    if (stay.releaser == kNobody) continue;
    const Index late = stays[stay.releaser].visit->rank;
    visit.blame.waited_for = late;
    compare_paths(ids[stay.releaser], ids[index]);
    const Nanos rest = wait - share_out(ids[stay.releaser], visit.release - visit.arrival, wait, visit);
    // What no excess explains is the job's ordinary unevenness, if it is real at all.
    if (as_real(visit.release - visit.arrival) > error_bound(alignment, visit.rank, late)) {
      visit.blame.arrival_jitter += rest;
      caused_[late] += rest;
    } else {
      visit.blame.unresolved = rest;
    }
  }
}

}  // namespace nccl_skew
