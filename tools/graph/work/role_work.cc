// Compares the stages of a pipeline.
#include "work_pass.h"

namespace nccl_skew {

// Stages have no twins in each other, so their totals over the run are compared. Only the work that makes up the
// pipeline counts: a long piece that a stage does once a step, such as tying embeddings, is its own affair.
void WorkMeter::compare_roles(Pass& pass) {
  constexpr std::uint64_t kRareFactor = 12;
  const Roles& roles = graph_.roles();
  struct Member {
    RoleTotals totals;
    Index rank = 0;
  };
  Pool<Member> members;
  for (const Index rank : shard_.ranks()) {
    std::uint64_t most = 0;
    for (const Site& site : ranks_[rank].sites) most = std::max(most, site.totals->gaps);
    Total longest = 0;
    for (const Site& site : ranks_[rank].sites) {
      const RoleTotals& totals = *site.totals;
      if (totals.gaps > 0 && totals.gaps * kRareFactor >= most) longest = std::max(longest, totals.work / totals.gaps);
    }
    RoleTotals sum{.begin = kMaxTime};
    for (const Site& site : ranks_[rank].sites) {
      const RoleTotals& totals = *site.totals;
      if (totals.gaps == 0 || totals.work / totals.gaps > longest + longest / 2) continue;
      sum = {sum.work + totals.work,        0,
             sum.gaps + totals.gaps,        std::min(sum.begin, totals.begin),
             std::max(sum.end, totals.end), sum.bare + totals.bare};
    }
    if (sum.work > 0) members.add(roles.of(rank), {sum, rank});
  }
  std::vector<Member> owned;  // each role's middle member, under the role's rank
  members.settle(shard_.workers(), [&](std::uint64_t role, std::vector<Member>& all) {
    const auto middle = all.begin() + (std::ssize(all) - 1) / 2;
    std::ranges::nth_element(all, middle, {}, [](const Member& m) { return std::tie(m.totals.work, m.rank); });
    // A rank whose neighbour has no trace has fewer pieces that can be measured, and would seem to work less.
    if (2 * shard_.job().missing_ranks.size() < all.size()) owned.push_back({middle->totals, static_cast<Index>(role)});
    return 0;
  });
  role_totals_.clear();
  std::vector<Total> works;
  std::vector<Total> bares;
  for (const auto& [totals, role] : shard_.workers().to_all(owned)) {
    role_totals_[role] = totals;
    works.push_back(totals.work);
    bares.push_back(totals.bare);
  }
  const Total usual = median(works);
  const Total usual_bare = median(bares);
  // No twin checks a stage's edges, and under a wrong one a slow transfer is work. So it must show without them too.
  for (auto& [role, totals] : role_totals_) totals.excess = std::min(totals.work - usual, totals.bare - usual_bare);

  for (const Index rank : shard_.ranks()) {
    const auto role = role_totals_.find(roles.of(rank));
    if (role == role_totals_.end() || role->second.excess <= 0 || pass.gaps[rank].empty()) continue;
    const Index account = accounts_.open({Account::kRole, role->first});
    for (const Gap& gap : pass.gaps[rank]) {
      const Nanos part = to_nanos(gap.usual * as_real(role->second.excess) / as_real(role->second.work));
      TimedCall& timed = pass.timed(graph_, rank, gap);
      timed.node.charge(Node::kRole, {account, part});
      if (pass.outcomes[timed.operation].in_time) pass.work(graph_, rank, gap).role = static_cast<float>(part);
      if (rank != role->first) continue;
      const Piece piece = piece_of(graph_.chain(rank), gap.kernel, rank, *timed.call);
      const Occurrence occurrence{timed.node.arrival, part, 0, origin_of(piece, {.launch = piece.launch}, part)};
      accounts_.change(account, [&](Account& own) { own.excess.add(occurrence); });
    }
  }
}

}  // namespace nccl_skew
