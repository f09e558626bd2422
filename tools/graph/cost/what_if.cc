#include "what_if.h"

#include "outline.h"
#include "parallel/threads.h"

namespace nccl_skew {

// A segment's excess.
struct WhatIf::Totals {
  std::vector<double> gross;  // by rank
  std::vector<double> net;    // less what every rank has from noise
  double chores = 0;
  bool roles = false;
  bool network = false;

  Totals(const std::vector<Outline>& outlines, std::size_t ranks) : gross(ranks) {
    for (const Outline& outline : outlines) {
      for (const Outline::Meeting& meeting : outline.meetings) network = network || meeting.delay.network > 0;
      for (const Outline::Run& run : outline.runs) {
        for (const Outline::Kernel& kernel : run.kernels) {
          const Work& work = kernel.work;
          (work.chore ? chores : gross[run.rank]) += work.excess * kernel.weight;
          roles = roles || work.role > 0;
          network = network || work.network > 0;
        }
      }
    }
    const double noise = median(gross);
    for (const double excess : gross) net.push_back(excess - noise);
  }
};

WhatIf::WhatIf(const Shard& shard) : shard_(shard), replay_(shard.workers().leads() ? shard.job().ranks.size() : 0) {
  if (!shard.workers().leads()) return;
  const Job& job = shard.job();
  residents_.resize(job.hosts.size());
  for (Index rank = 0; rank < job.ranks.size(); ++rank) residents_[job.ranks[rank].host].push_back(rank);
  *sums_ = no_sums();
}

WhatIf::Sums WhatIf::no_sums() const {
  const std::size_t ranks = shard_.job().ranks.size();
  return {std::vector<double>(ranks), {.ranks = std::vector<LostTime>(ranks)}};
}

void WhatIf::turn() {
  if (replaying_.valid()) replaying_.get();
  if (shard_.workers().leads()) sums_.turn(no_sums());
}

// Mending one of a slow host's ranks gains nothing, so they are mended together, as they will be one finding.
std::vector<Index> WhatIf::with_host_mates(Index rank, const std::vector<double>& excess) const {
  std::vector<Index> alike = residents_[shard_.job().ranks[rank].host];
  const std::size_t residents = alike.size();
  std::erase_if(alike,
                [&](Index mate) { return 2 * excess[mate] <= excess[rank] || excess[mate] >= 2 * excess[rank]; });
  return 2 * alike.size() > residents ? alike : std::vector{rank};
}

std::vector<WhatIf::Scenario> WhatIf::choose(const Totals& totals, bool unseen) const {
  std::vector<Scenario> chosen{{&Savings::everything}};
  if (unseen) chosen.push_back({&Savings::unseen});
  if (totals.network) chosen.push_back({&Savings::network});
  if (totals.roles) chosen.push_back({&Savings::roles});
  if (totals.chores > 0) chosen.push_back({&Savings::chores});
  // In turns, the worst of the run so far and the worst of this segment.
  std::vector<bool> taken(sums_->excess.size());
  for (std::size_t turn = 0; turn < 2 * kScenarios && chosen.size() < kScenarios; ++turn) {
    const std::vector<double>& excess = turn % 2 == 0 ? sums_->excess : totals.net;
    Index worst = kNobody;
    for (Index rank = 0; rank < excess.size(); ++rank) {
      if (!taken[rank] && totals.gross[rank] > 0 && excess[rank] > (worst == kNobody ? 0 : excess[worst])) worst = rank;
    }
    if (worst == kNobody) continue;
    std::vector<Index> ranks = with_host_mates(worst, excess);
    std::erase_if(ranks, [&](Index rank) { return taken[rank]; });
    for (const Index rank : ranks) taken[rank] = true;
    // Where its whole host stalls, rank 0's part looks like its chores.
    const auto& all = shard_.job().ranks;
    const bool with_chores = ranks.size() > 1 && all.front().number == 0 && all.front().host == all[worst].host &&
                             2 * totals.chores > totals.net[worst];
    chosen.push_back({nullptr, std::move(ranks), with_chores});
  }
  return chosen;
}

// A scenario that goes on keeps its lane, and with it the gains that are on their way.
Mends WhatIf::assign_lanes(const std::vector<Scenario>& chosen) {
  Mends mends{.ranks = std::vector<Lanes>(sums_->excess.size())};
  for (const Scenario& scenario : chosen) {
    if (contains(lanes_, scenario)) continue;
    const auto stale = [&](const Scenario& held) { return !contains(chosen, held); };
    auto lane = std::ranges::find(lanes_, Scenario{});
    if (lane == lanes_.end()) lane = std::ranges::find_if(lanes_, stale);
    *lane = scenario;
    mends.fresh |= static_cast<Lanes>(1U << (lane - lanes_.begin()));
  }
  for (std::size_t lane = 0; lane < kScenarios; ++lane) {
    Scenario& scenario = lanes_[lane];
    const auto bit = static_cast<Lanes>(1U << lane);
    // A rank may not be credited twice.
    if (scenario.subject == nullptr && !contains(chosen, scenario)) scenario = {};
    const bool all = scenario.subject == &Savings::everything;
    if (all || scenario.subject == &Savings::network) mends.network |= bit;
    if (all || scenario.subject == &Savings::roles) mends.roles |= bit;
    if (all || scenario.with_chores || scenario.subject == &Savings::chores) mends.chores |= bit;
    for (Index rank = 0; all && rank < sums_->excess.size(); ++rank) mends.ranks[rank] |= bit;
    for (const Index rank : scenario.ranks) mends.ranks[rank] |= bit;
  }
  // A wait for an unseen rank may be a wait for whatever is mended, passed on. So all scenarios are rid of those, and
  // what that gains by itself is taken off.
  mends.unseen = static_cast<Lanes>(~0U);
  return mends;
}

void WhatIf::credit(const Gains& gains, const Totals& totals, Savings& savings) const {
  const auto gain_of = [&](std::size_t lane) {
    return LostTime{gains[kLikely][lane], gains[kLower][lane], gains[kUpper][lane]};
  };
  const auto unseen = std::ranges::find(lanes_, Scenario{&Savings::unseen});
  std::vector<bool> replayed(sums_->excess.size());
  for (std::size_t lane = 0; lane < kScenarios; ++lane) {
    const auto& [subject, ranks, with_chores] = lanes_[lane];
    LostTime gain = gain_of(lane);
    if (unseen != lanes_.end() && subject != &Savings::unseen && subject != &Savings::everything)
      gain.likely -= gain_of(static_cast<std::size_t>(unseen - lanes_.begin())).likely;
    if (subject != nullptr) savings.*subject += gain;
    for (const Index rank : ranks) {
      savings.ranks[rank] += gain * (1 / as_real(ranks.size()));
      replayed[rank] = true;
    }
  }
  for (Index rank = 0; rank < replayed.size(); ++rank) {
    if (!replayed[rank]) savings.ranks[rank].upper += totals.gross[rank];
  }
}

void WhatIf::add(const Layout& layout, std::span<const Outcome> outcomes, Graph& graph, const NetworkState& network,
                 Workload workload) {
  std::vector<Outline> outlines;
  outlines.push_back(outline_of(layout, outcomes, graph, network, std::move(workload)));
  outlines = shard_.workers().to_leader(std::move(outlines));
  if (!shard_.workers().leads()) return;
  if (replaying_.valid()) replaying_.get();
  std::size_t calls = 0;
  for (const Outline& outline : outlines) {
    for (const Outline::Run& run : outline.runs) calls += run.kernels.size();
  }
  // A live job's communicators may change while this runs.
  const auto replay = [this, unseen = has_unseen_members(shard_.job())](std::vector<Outline>&& given) {
    const std::vector<Outline> own = std::move(given);
    const Totals totals(own, sums_->excess.size());
    sums_.change(
        [&](Sums& sums) { std::ranges::transform(sums.excess, totals.net, sums.excess.begin(), std::plus()); });
    const Gains gains = replay_.run(own, assign_lanes(choose(totals, unseen)));
    sums_.change([&](Sums& sums) { credit(gains, totals, sums.savings); });
  };
  constexpr std::size_t kFewCalls = 1 << 12;  // not worth a thread
  if (calls < kFewCalls || thread_count() == 1) return replay(std::move(outlines));
  replaying_ = std::async(std::launch::async, replay, std::move(outlines));
}

const Savings& WhatIf::savings() const {
  if (replaying_.valid()) replaying_.get();
  return sums_->savings;
}

}  // namespace nccl_skew
