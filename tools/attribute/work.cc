#include "attribute/work.h"

#include <utility>

#include "model/proof.h"
#include "team/pool.h"

namespace nccl_skew {
namespace {

constexpr Nanos kShortestPause = 20 * kMillisecond;
constexpr Nanos kPauseFactor = 10;

// The host was late if it launched after the moment by which the rank should have arrived.
Origin origin_of(const Visit& visit, Nanos excess) {
  if (!visit.launched) return Origin::kUnknown;
  return visit.launch > visit.arrival - excess + excess / 4 ? Origin::kHost : Origin::kGpu;
}

}  // namespace

struct WorkMeter::Gaps {
  ByRank<std::vector<Gap>> by_rank;
  Pool<Nanos> lengths;  // by twins
  // Of each set of twins: its key, and that of its role and site.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys;
};

void WorkMeter::find_gaps(const Layout& layout, std::span<const Outcome> outcomes, Index rank, Stays& all, Gaps& gaps) {
  std::vector<Stay>& stays = all.by_rank[rank];
  // An operation without usable stamps hides how long the rank waited in it.
  KeyIndex unseen;
  Lookahead<Visit::kTimes | Visit::kWork, Stay> ahead(all.by_rank, rank);
  for (const Stay& stay : stays) {
    if (!stay.plain && !stay.visit->true_stop && !outcomes[stay.operation].measured) unseen.add(stay.visit->serial);
  }
  for (std::size_t i = 0; i < layout.seats(rank).size() && stays.size() < layout.seats(rank).size(); ++i) {
    if (const Seat& seat = layout.seats(rank)[i]; !seat.visit->usable()) unseen.add(seat.serial);
  }
  Worker& previous = ranks_[rank];
  constexpr std::size_t kAhead = 8;
  std::vector<Gap>& own = gaps.by_rank[rank];
  own.reserve(stays.size() + kAhead);
  for (Stay& stay : stays) {
    ahead.step();
    const Visit& visit = *stay.visit;
    // An operation that lacks a member is given up on late, and so comes after its successors.
    if (previous.known && stay.finish < previous.finish && !layout.operations()[stay.operation].whole) continue;
    const bool fresh_kernel = !previous.known || previous.batch != visit.batch;
    if (previous.known && fresh_kernel && !visit.follows_hole && unseen.find(visit.batch - 1) == kNobody) {
      const std::uint64_t site = hash_of(visit.signature, previous.signature);
      const std::uint64_t place = hash_of(roles_.of(rank), site);
      const std::uint64_t key = hash_of(place, visit.turn);
      const Nanos length = std::max<Nanos>(visit.arrival - previous.finish, 0);
      const Index twins = gaps.lengths.add(key, length);
      if (twins == gaps.keys.size()) gaps.keys.emplace_back(key, place);
      const auto [own_site, fresh] = previous.site_index.add(site);
      if (fresh) previous.sites.push_back({site});
      hint(own.data() + own.size() + kAhead);
      own.push_back({&stay, twins, own_site, length, previous.tail});
    }
    if (fresh_kernel) previous.signature = visit.signature;
    previous.batch = visit.batch;
    if (!previous.known || stay.finish >= previous.finish) {
      previous.tail = {stay.hidden, visit.communicator, synchronises(visit.function)};
      previous.finish = stay.finish;
    }
    previous.known = true;
  }
}

std::vector<WorkMeter::Twins> WorkMeter::compare_twins(Gaps& gaps) {
  const auto earlier = std::exchange(earlier_twins_, {});
  std::vector<Twins> all = gaps.lengths.settle(shard_.team(), [&](std::uint64_t key, std::vector<Nanos>& lengths) {
    const std::size_t count = lengths.size();
    // A replica that has fallen far behind meets its twins in the previous segment.
    if (const auto found = earlier.find(key); found != earlier.end())
      lengths.insert(lengths.end(), found->second.second, found->second.first);
    const Twins twins{quantile(lengths, 0.5), lengths.size() >= 2};
    earlier_twins_[key] = {twins.usual, count};
    return twins;
  });

  using Usual = std::pair<Nanos, std::uint64_t>;  // of twins that several shards may tell of
  Pool<Usual> usuals;
  for (std::size_t i = 0; i < all.size(); ++i) usuals.add(gaps.keys[i].second, {all[i].usual, gaps.keys[i].first});
  const auto ordinary = usuals.settle(shard_.team(), [](std::uint64_t, std::vector<Usual>& values) {
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    return quantile(values, 0.75).first;
  });
  for (std::size_t i = 0; i < all.size(); ++i) all[i].ordinary = ordinary[usuals.find(gaps.keys[i].second)];
  return all;
}

// After a stop that was only thread 0's, the end of that operation looks like work. What it can explain is taken off.
void WorkMeter::discount_tails(Index host, const NetworkState& network, Gaps& gaps) const {
  const auto discount = [&](Gap& gap, Nanos shared) {
    const Charge slow_link = network.trouble_of(gap.tail.communicator).value_or(Charge{});
    if (shared > gap.tail.hidden + 3 * slow_link.amount || shared < 0) return;
    gap.length -= shared;
    if (slow_link.amount > 0 && shared > 0) gap.stay->node.charge(Node::kNetwork, {slow_link.account, shared});
  };
  std::vector<std::tuple<std::uint64_t, Nanos, Gap*>> alike;
  for (const Index rank : shard_.ranks_on(host)) {
    for (Gap& gap : gaps.by_rank[rank]) {
      if (gap.tail.hidden == 0) continue;
      gap.tail.by_host
          ? void(alike.emplace_back(std::uint64_t{gap.twins} << 32 | gap.tail.communicator, gap.length, &gap))
          : discount(gap, gap.length);
    }
  }
  std::ranges::sort(alike);
  for (std::size_t begin = 0, end = 0; begin < alike.size(); begin = end) {
    while (end < alike.size() && std::get<0>(alike[end]) == std::get<0>(alike[begin])) ++end;
    for (std::size_t i = begin; i < end; ++i)
      discount(*std::get<2>(alike[i]), std::get<1>(alike[(begin + end - 1) / 2]));
  }
}

// Leaves each gap's excess, and asks for all that charging it will touch.
void WorkMeter::take_off_usual(Index rank, const std::vector<Twins>& twins, const Stays& stays, Gaps& gaps) {
  const auto for_each_account = [&](auto each) {
    for (const Site& site : ranks_[rank].sites) {
      if (site.account != kNobody && ranks_[rank].sites.size() < gaps.by_rank[rank].size())
        each(accounts_[site.account]);
    }
  };
  prefetch(gaps.by_rank[rank]);
  prefetch(stays.by_rank[rank]);
  for_each_account([](const Account& account) { prefetch_bytes(&account, sizeof account); });
  for (Gap& gap : gaps.by_rank[rank]) {
    gap.length -= twins[gap.twins].usual;
    if (gap.length >= kSmallestExcess) gap.stay->visit->prefetch(Visit::kTimes | Visit::kWork);
  }
  for_each_account([](const Account& account) { account.excess.prefetch(); });
}

// It leaves the usual length in the gap.
void WorkMeter::charge(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network, Index rank,
                       Gap& gap, const Twins& twins) {
  Stay& stay = *gap.stay;
  const Operation& operation = layout.operations()[stay.operation];
  const Nanos excess = gap.length;
  // When all ranks stop for a checkpoint or an evaluation, they do not stop for equally long.
  const bool pause =
      twins.usual >= kShortestPause && twins.usual / kPauseFactor > twins.ordinary && excess < twins.usual;
  gap.length = pause ? twins.ordinary : twins.usual;
  if (operation.first) return;
  Site& site = ranks_[rank].sites[gap.site];
  if (options_.wants_time(stay.node.arrival)) {
    if (site.totals.gaps++ == 0) site.totals.begin = stay.node.arrival;
    site.totals.end = stay.node.arrival;
    site.totals.work += gap.length;
  }
  if (!twins.compared || pause) return;
  if (site.account == kNobody) site.account = accounts_.open({Account::kWork, rank, {}, site.key});
  stay.node.charge(Node::kOwn, {site.account, std::max<Nanos>(excess, 0)});
  if (!outcomes[stay.operation].wanted) return;
  Excess& record = accounts_[site.account].excess;
  if (excess < kSmallestExcess) return record.add({.size = excess});
  // Two ranks that exchange unnamed messages may be stages of a pipeline, and no twins at all.
  const bool certain = operation.whole && stay.visit->function != Function::kSendRecv && excess > 2 * gap.tail.hidden &&
                       (gap.tail.hidden == 0 || network.trouble_of(gap.tail.communicator));
  record.add({stay.node.arrival, excess, twins.usual, origin_of(*stay.visit, excess), certain});
}

// Stages have no twins in each other, so their totals over the run are compared. Only the work that makes up the
// pipeline counts: what a stage does once a step, such as tying embeddings, is its own affair.
void WorkMeter::compare_roles(Gaps& gaps) {
  constexpr std::uint64_t kRareFactor = 12;
  struct Member {
    RoleTotals totals;
    Index rank = 0;
  };
  Pool<Member> members;
  for (const Index rank : shard_.ranks()) {
    std::uint64_t most = 0;
    for (const Site& site : ranks_[rank].sites) most = std::max(most, site.totals.gaps);
    RoleTotals sum{.begin = kMaxTime};
    for (const auto& [key, account, totals] : ranks_[rank].sites) {
      if (totals.gaps * kRareFactor < most) continue;
      sum = {sum.work + totals.work, 0, sum.gaps + totals.gaps, std::min(sum.begin, totals.begin),
             std::max(sum.end, totals.end)};
    }
    if (sum.work > 0) members.add(roles_.of(rank), {sum, rank});
  }
  std::vector<Member> owned;  // each role's middle member, under the role's rank
  members.settle(shard_.team(), [&](std::uint64_t role, std::vector<Member>& all) {
    const auto middle = all.begin() + (std::ssize(all) - 1) / 2;
    std::ranges::nth_element(all, middle, {}, [](const Member& m) { return std::tie(m.totals.work, m.rank); });
    owned.push_back({middle->totals, static_cast<Index>(role)});
    return 0;
  });
  role_totals_.clear();
  std::vector<Total> works;
  for (const auto& [totals, role] : shard_.team().to_all(owned)) works.push_back((role_totals_[role] = totals).work);
  const Total usual = median(works);
  for (auto& [role, totals] : role_totals_) totals.excess = totals.work - usual;

  for (const Index rank : shard_.ranks()) {
    const auto role = role_totals_.find(roles_.of(rank));
    if (role == role_totals_.end() || role->second.excess <= 0 || gaps.by_rank[rank].empty()) continue;
    const Index account = accounts_.open({Account::kRole, role->first});
    for (const Gap& gap : gaps.by_rank[rank]) {
      const Nanos part = to_nanos(as_real(gap.length) * as_real(role->second.excess) / as_real(role->second.work));
      gap.stay->node.charge(Node::kRole, {account, part});
      if (rank == role->first)
        accounts_[account].excess.add({gap.stay->node.arrival, part, 0, origin_of(*gap.stay->visit, part)});
    }
  }
}

void WorkMeter::measure(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network,
                        Stays& stays) {
  Gaps gaps{ByRank<std::vector<Gap>>(shard_)};
  for (const Index rank : shard_.ranks()) find_gaps(layout, outcomes, rank, stays, gaps);
  const std::vector<Twins> twins = compare_twins(gaps);
  for (const Index host : shard_.hosts()) {
    for (const Index rank : shard_.ranks_on(host)) {
      take_off_usual(rank, twins, stays, gaps);
    }
    discount_tails(host, network, gaps);
    for (const Index rank : shard_.ranks_on(host)) {
      for (Gap& gap : gaps.by_rank[rank]) charge(layout, outcomes, network, rank, gap, twins[gap.twins]);
    }
  }
  if (roles_.pipelined()) compare_roles(gaps);
}

}  // namespace nccl_skew
