#include "attribute/work.h"

#include <unordered_set>

#include "model/proof.h"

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

std::vector<WorkMeter::Gap> WorkMeter::find_gaps(const Segment& segment, const std::vector<Index>& order,
                                                 const std::vector<Stay>& stays) {
  // An operation without usable stamps hides how long the rank waited in it.
  std::unordered_set<std::uint64_t> unseen;
  for (const Operation& operation : segment.operations) {
    for (const Visit& visit : operation.visits) {
      if (!visit.usable() || (!visit.true_stop && !fully_measured(operation)))
        unseen.insert(hash_of(visit.rank, visit.serial));
    }
  }

  std::vector<Gap> gaps;
  for (const Index index : order) {
    const Stay& stay = stays[index];
    const Visit& visit = *stay.visit;
    Previous& previous = previous_[visit.rank];
    // An operation that lacks a member is given up on late, and so comes after its successors.
    if (previous.known && stay.finish < previous.finish && !segment.operations[stay.operation].whole) continue;
    const std::uint64_t signature = visit.signature;
    const bool fresh_kernel = !previous.known || previous.batch != visit.batch;
    if (previous.known && fresh_kernel && !visit.follows_hole &&
        !unseen.contains(hash_of(visit.rank, visit.batch - 1))) {
      const std::uint64_t site = hash_of(signature, previous.signature);
      gaps.push_back({hash_of(roles_.of(visit.rank), site, visit.turn), site, index, visit.rank,
                      std::max<Nanos>(visit.arrival - previous.finish, 0), previous});
    }
    if (fresh_kernel) previous.signature = signature;
    previous.batch = visit.batch;
    if (!previous.known || stay.finish >= previous.finish) {
      previous.hidden = stay.hidden;
      previous.hidden_by_host = synchronises(visit.function);
      previous.communicator = visit.communicator;
    }
    previous.finish = previous.known ? std::max(previous.finish, stay.finish) : stay.finish;
    previous.known = true;
  }
  return gaps;
}

void WorkMeter::compare_twins(std::vector<Gap*>& twins, const NetworkState& network, std::vector<Stay>& stays) const {
  std::vector<Nanos> lengths;
  lengths.reserve(twins.size());
  for (const Gap* gap : twins) lengths.push_back(gap->length);
  // A replica that has fallen far behind meets its twins in the previous segment.
  if (const auto earlier = earlier_twins_.find(twins.front()->twins); earlier != earlier_twins_.end()) {
    lengths.insert(lengths.end(), earlier->second.second, earlier->second.first);
  }
  const Nanos usual = quantile(lengths, 0.5);
  std::map<std::pair<Index, Index>, std::vector<Nanos>> by_host;
  const auto place = [&](const Gap* gap) { return std::pair(job_.ranks[gap->rank].host, gap->previous.communicator); };
  for (Gap* gap : twins) {
    gap->usual = usual;
    gap->excess = gap->length - usual;
    gap->compared = lengths.size() >= 2;
    if (gap->previous.hidden > 0 && gap->previous.hidden_by_host) by_host[place(gap)].push_back(gap->excess);
  }
  // After a stop that was only thread 0's, the end of that operation looks like work. What it can explain is taken off.
  for (Gap* gap : twins) {
    const Previous& previous = gap->previous;
    if (previous.hidden == 0) continue;
    const Nanos shared = previous.hidden_by_host ? quantile(by_host[place(gap)], 0.5) : gap->excess;
    const auto trouble = network.trouble.find(previous.communicator);
    const Charge slow_link = trouble != network.trouble.end() ? trouble->second : Charge{};
    if (shared > previous.hidden + 3 * slow_link.amount || shared < 0) continue;
    gap->excess -= shared;
    if (slow_link.amount > 0 && shared > 0) stays[gap->stay].network = {slow_link.account, shared};
  }
}

// Stages have no twins in each other, so their totals over the run are compared. Only the work that makes up the
// pipeline counts: what a stage does once a step, such as tying embeddings, is its own affair.
void WorkMeter::compare_roles(const Segment& segment, const std::vector<Gap>& gaps, std::vector<Stay>& stays) {
  constexpr std::uint64_t kRareFactor = 12;
  for (const Gap& gap : gaps) {
    const Stay& stay = stays[gap.stay];
    if (segment.operations[stay.operation].first || !options_.wants_time(stay.visit->arrival)) continue;
    RoleTotals& totals = site_totals_[gap.rank][gap.site];
    if (totals.gaps++ == 0) totals.begin = stay.visit->arrival;
    totals.end = stay.visit->arrival;
    totals.work += gap.usual;
  }
  std::vector<RoleTotals> by_rank(job_.ranks.size(), {.begin = std::numeric_limits<Nanos>::max()});
  std::map<Index, std::vector<std::pair<Total, Index>>> members;
  for (Index rank = 0; rank < by_rank.size(); ++rank) {
    std::uint64_t most = 0;
    for (const auto& [site, totals] : site_totals_[rank]) most = std::max(most, totals.gaps);
    RoleTotals& sum = by_rank[rank];
    for (const auto& [site, totals] : site_totals_[rank]) {
      if (totals.gaps * kRareFactor < most) continue;
      sum = {sum.work + totals.work, 0, sum.gaps + totals.gaps, std::min(sum.begin, totals.begin),
             std::max(sum.end, totals.end)};
    }
    if (sum.work > 0) members[roles_.of(rank)].emplace_back(sum.work, rank);
  }
  auto& roles = role_totals_;
  roles.clear();
  std::vector<Total> works;
  works.reserve(members.size());
  for (auto& [role, ranks] : members) works.push_back((roles[role] = by_rank[quantile(ranks, 0.5).second]).work);
  const Total usual = median(works);
  for (auto& [role, totals] : roles) totals.excess = totals.work - usual;

  for (const Gap& gap : gaps) {
    const auto role = roles.find(roles_.of(gap.rank));
    if (role == roles.end() || role->second.excess <= 0) continue;
    const Nanos part = to_nanos(as_real(gap.usual) * as_real(role->second.excess) / as_real(role->second.work));
    const Index account = accounts_.open(Account::kRole, role->first, 0);
    stays[gap.stay].role = {account, part};
    if (gap.rank == role->first)
      accounts_[account].excess.add({stays[gap.stay].visit->arrival, part, origin_of(*stays[gap.stay].visit, part)});
  }
}

void WorkMeter::measure(const Segment& segment, const NetworkState& network, const std::vector<Index>& order,
                        std::vector<Stay>& stays) {
  std::vector<Gap> gaps = find_gaps(segment, order, stays);
  std::unordered_map<std::uint64_t, std::vector<Gap*>> twins;
  for (Gap& gap : gaps) twins[gap.twins].push_back(&gap);
  std::unordered_map<std::uint64_t, std::vector<Nanos>> usuals;
  for (auto& [key, group] : twins) {
    compare_twins(group, network, stays);
    usuals[hash_of(roles_.of(group.front()->rank), group.front()->site)].push_back(group.front()->usual);
  }
  earlier_twins_.clear();
  for (const auto& [key, group] : twins) earlier_twins_[key] = {group.front()->usual, group.size()};
  std::unordered_map<std::uint64_t, Nanos> normal;
  for (auto& [site, lengths] : usuals) normal[site] = quantile(lengths, 0.75);

  for (Gap& gap : gaps) {
    Stay& stay = stays[gap.stay];
    const Operation& operation = segment.operations[stay.operation];
    // When all ranks stop for a checkpoint or an evaluation, they do not stop for equally long.
    const Nanos ordinary = normal[hash_of(roles_.of(gap.rank), gap.site)];
    gap.pause = gap.usual >= kShortestPause && gap.usual / kPauseFactor > ordinary && gap.excess < gap.usual;
    if (gap.pause) gap.usual = ordinary;
    if (!gap.compared || gap.pause || operation.first) continue;
    stay.own = {accounts_.open(Account::kWork, gap.rank, gap.site), std::max<Nanos>(gap.excess, 0)};
    if (!options_.wants(operation)) continue;
    // Two ranks that exchange unnamed messages may be stages of a pipeline, and no twins at all.
    const bool certain = operation.whole && stay.visit->function != Function::kSendRecv &&
                         gap.excess > 2 * gap.previous.hidden &&
                         (gap.previous.hidden == 0 || network.trouble.contains(gap.previous.communicator));
    accounts_[stay.own.account].excess.add(
        {stay.visit->arrival, gap.excess, origin_of(*stay.visit, gap.excess), certain, gap.usual});
  }
  compare_roles(segment, gaps, stays);
}

}  // namespace nccl_skew
