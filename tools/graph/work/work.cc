#include "work.h"

#include <utility>

#include "work_pass.h"

namespace nccl_skew {
namespace {

using Sight = KernelNode::Sight;

constexpr Nanos kShortestPause = 20 * kMillisecond;
constexpr Nanos kPauseFactor = 10;

// What is work under any edges: the time after the previous kernel has surely ended.
Nanos bare_work(const Twins& twins) { return to_nanos(std::max(twins.since_previous - twins.tail, 0.0F)); }

// Work may wait midway for the previous kernel, which one edge cannot say. A rank that is slow is so measured from that
// kernel's finish too. One that is not has waited: it gets that edge, and this is how much of its excess goes.
Nanos excuse_wait(std::span<KernelNode> kernels, std::size_t index, const Twins& twins, Nanos excess) {
  KernelNode& kernel = kernels[index];
  const KernelNode& previous = kernels[index - 1];
  if (excess <= 0 || !previous.finish_known || previous.finish <= kernel.start || previous.finish > kernel.ready)
    return 0;
  const Nanos left = std::max<Nanos>(kernel.ready - previous.finish - to_nanos(twins.since_previous), 0);
  if (2 * left > excess) return 0;
  kernel.edges.awaited = 1;
  kernel.start = previous.finish;
  return excess - left;
}

// After a pass's last prefetch, compute has two layers to go and waits between them. Twins that were kept waiting show
// only the second, so a rank that was not is judged by its pace over both.
Nanos excuse_backlog(std::span<const KernelNode> kernels, std::size_t index, const Twins& twins, double pace,
                     Nanos excess) {
  const KernelNode& previous = kernels[index - 1];
  if (previous.function != Function::kAllGather || previous.edges.awaited != 2) return 0;
  // A prefetch that queued, and then took longer than a layer, leaves none.
  if (previous.queued && previous.finish - previous.arrival > twins.usual + excess) return 0;
  const Nanos backlog = excess - to_nanos(as_real(kernels[index].ready - previous.ready) * std::max(1 - 1 / pace, 0.0));
  return backlog > 0 && backlog < twins.usual ? backlog : 0;
}

}  // namespace

void WorkMeter::find_gaps(Pass& pass, Index rank) {
  const Chain& chain = graph_.chain(rank);
  const std::vector<TimedCall>& timed_calls = graph_.timed_calls().by_rank[rank];
  RankWork& rank_work = ranks_[rank];
  // What were taken for steps were only its layers.
  if (const std::size_t length = graph_.program(rank).positions().size();
      length > rank_work.step_length + rank_work.step_length / 2) {
    rank_work.step_length = length;
    change_speed(rank, std::mem_fn(&Speed::collapse_steps));
    for (const Site& site : rank_work.sites) {
      if (site.account != kNobody) accounts_.change(site.account, [](Account& own) { own.excess.collapse_steps(); });
    }
  }
  std::vector<Gap>& own = pass.gaps[rank];
  own.reserve(chain.kernels.size() - chain.carried);
  pass.workload.by_rank[rank].resize(chain.kernels.size() - chain.carried);
  prefetch(chain.kernels);
  Lookahead<Call::kTimes | Call::kWork, TimedCall> ahead(graph_.timed_calls().by_rank, rank);
  for (auto index = static_cast<Index>(chain.carried); index < chain.kernels.size(); ++index) {
    ahead.step();
    const KernelNode& kernel = chain.kernels[index];
    if (!kernel.stamped || kernel.sight == Sight::kNone) continue;
    const Call& call = *timed_calls[kernel.call].call;
    // A step's first bucket follows the forward pass, and is no twin of the others.
    const bool overlapped =
        kernel.position != kNobody && graph_.program(rank).positions()[kernel.position].edges.awaited != 1;
    const std::uint64_t pair = hash_of(kernel.signature, chain.kernels[index - 1].signature);
    const std::uint64_t site = overlapped ? hash_of(pair, 1) : pair;
    const std::uint64_t place = hash_of(graph_.roles().of(rank), pair);
    const std::uint64_t key = hash_of(place, call.turn);
    const Piece piece = piece_of(chain, index, rank, call);
    const Index twins = pass.pieces.add(key, piece);
    if (twins == pass.keys.size()) pass.keys.emplace_back(key, place);
    const auto [own_site, fresh] = rank_work.site_index.add(site);
    if (fresh) rank_work.sites.push_back({site});
    if (fresh && turned_) rank_work.sites.back().totals.turn();
    own.push_back({index, twins, own_site, kNobody, piece.length});
  }
}

void WorkMeter::compare_twins(Pass& pass) {
  const auto earlier = std::exchange(earlier_twins_, {});
  pass.twins = pass.pieces.settle(shard_.workers(), [&](std::uint64_t key, const std::vector<Piece>& pieces) {
    // A replica that has fallen far behind meets its twins in the previous segment.
    const auto found = earlier.find(key);
    const Twins twins = compare_pieces(
        pieces, found != earlier.end() ? std::vector(found->second.second, found->second.first) : std::vector<Nanos>());
    if (twins.fair && !twins.gated) earlier_twins_[key] = {twins.usual, pieces.size()};
    return twins;
  });

  using Usual = std::pair<Nanos, std::uint64_t>;  // of twins that several shards may tell of
  Pool<Usual> usuals;
  // A piece that is long in every step, as the forward pass before the first bucket is, must not be taken for a pause.
  std::vector<Index> peers;
  for (std::size_t i = 0; i < pass.twins.size(); ++i) {
    const Twins& twins = pass.twins[i];
    const auto [key, place] = pass.keys[i];
    const Usual usual{twins.fair ? twins.usual : bare_work(twins), key};
    peers.push_back(usuals.add(place, usual));
    if (twins.last.position != kNobody) peers.back() = usuals.add(hash_of(place, twins.last.position), usual);
  }
  const auto ordinary = usuals.settle(shard_.workers(), [](std::uint64_t, std::vector<Usual>& values) {
    sort_unique(values);
    return quantile(values, 0.75).first;
  });
  for (std::size_t i = 0; i < pass.twins.size(); ++i) pass.twins[i].ordinary = ordinary[peers[i]];
}

void WorkMeter::charge(Pass& pass, Index rank, Gap& gap) {
  const Chain& chain = graph_.chain(rank);
  const KernelNode& kernel = chain.kernels[gap.kernel];
  const Twins& twins = pass.twins[gap.twins];
  TimedCall& timed = pass.timed(graph_, rank, gap);
  Work& work = pass.work(graph_, rank, gap);
  RankWork& rank_work = ranks_[rank];
  const Operation& operation = pass.layout.operations()[timed.operation];
  const bool in_time = pass.outcomes[timed.operation].in_time;
  const bool measured = twins.fair && kernel.sight == Sight::kExact;
  const bool awaits_previous = kernel.edges.awaited == 1;
  if (kernel.sight == Sight::kExact && !awaits_previous)
    gap.excess -= excuse_wait(graph_.chain(rank).kernels, gap.kernel, twins, gap.excess);
  if (kernel.sight == Sight::kExact && awaits_previous && rank_work.pace > 0)
    gap.excess -= excuse_backlog(chain.kernels, gap.kernel, twins, rank_work.pace, gap.excess);
  const Nanos excess = gap.excess;
  const auto piece = [&] { return piece_of(chain, gap.kernel, rank, *timed.call); };
  gap.pace = static_cast<float>(rank_work.pace);
  // When all ranks stop for a checkpoint or an evaluation, they do not stop for equally long.
  const Nanos idle = bare_work(twins);
  const bool pause = idle >= kShortestPause && idle / kPauseFactor > twins.ordinary && excess < twins.usual;
  gap.usual = static_cast<float>(twins.gated ? 0 : pause ? twins.ordinary : twins.fair ? twins.usual : 0);
  if (operation.first) return;
  Site& site = rank_work.sites[gap.site];
  if (in_time) {
    const KernelNode& previous = chain.kernels[gap.kernel - 1];
    const Nanos drag = previous.tail > 0 ? pass.network.trouble_of(previous.communicator).value_or(Charge{}).amount : 0;
    site.totals.change([&](RoleTotals& totals) {
      if (totals.gaps++ == 0) totals.begin = kernel.arrival;
      totals.end = kernel.arrival;
      totals.work += to_nanos(gap.usual);
      totals.bare += pause ? 0 : std::max<Nanos>(std::min(idle, to_nanos(gap.usual)) - 3 * drag, 0);
    });
  }
  if (twins.gated && twins.waits_at_gate(piece()))
    pass.workload.gates.push_back({rank, piece().kernel, twins.last.rank, twins.last.kernel, twins.last.start});
  if (!twins.compared || twins.gated || pause) return;

  const Origin origin = excess < threshold::kSmallestExcess ? Origin::kNone : origin_of(piece(), twins, excess);
  // A piece that ends with its launch is the host's, and says nothing of the GPU.
  const bool launch_bound = timed.call->launched && 8 * (kernel.arrival - timed.call->launch) < twins.usual;
  if (measured && origin != Origin::kHost && !launch_bound && twins.usual > 0 && gap.discount == 0) {
    const double usual = as_real(twins.usual);
    rank_work.typical = std::max(usual, 0.9 * rank_work.typical);
    rank_work.pace += (1 + as_real(excess) / usual - rank_work.pace) * std::min(8 * usual / rank_work.typical, 1.0) *
                      (usual > 0.02 * rank_work.typical ? 1 : 0);
    gap.pace = static_cast<float>(rank_work.pace);
    gap.sets_pace = true;
  }
  // A rank that stalls in every step may show no pace at all, and an old one must not stand for ever.
  if (origin == Origin::kHost && excess >= threshold::kShortestStall && 4 * excess > twins.usual) rank_work.pace = 1;
  if (site.account == kNobody) site.account = accounts_.open({Account::kWork, rank, {}, site.key});
  timed.node.charge(Node::kOwn, {site.account, std::max<Nanos>(excess, 0)});
  if (!in_time) return;
  work.excess = work.sure_excess = static_cast<float>(std::max<Nanos>(excess, 0));
  // What was discounted is no evidence, but a rank's pace elsewhere says how much of it was probably its own.
  const float own = std::clamp(gap.usual * (gap.pace - 1) - work.excess, 0.0F, gap.discount);
  work.excess += own;
  work.network = std::max(work.network - own, 0.0F);
  work.origin = origin;
  work.bounded = !measured && kernel.sight != Sight::kHidden;
  work.chore = shard_.job().ranks[rank].number == 0 &&
               (origin == Origin::kHost || (origin == Origin::kUnknown && 2 * excess > twins.usual));
  // Where an all-to-all ends differs from rank to rank by much of its length, so that is no evidence against one.
  const Tail tail = tail_before(chain, gap.kernel);
  const Nanos evidence =
      tail.by_size && excess < std::min(tail.hidden, twins.usual) ? std::min<Nanos>(excess, 0) : excess;
  // Counting hidden work as none would hold it against the ranks that happen to be seen.
  const bool counts = kernel.sight == Sight::kExact || kernel.edges.always_queued;
  change_speed(rank, [&](Speed& speed) {
    speed.excess += operation.weighed(excess);
    if (counts) speed.peaks.add(kernel.step, evidence);
    if (measured && !work.chore && kernel.position != kNobody)
      speed.add(Speed::kRole, kernel.step, excess, twins.usual);
  });
  if (!counts) return;
  // One kernel may run on while the next is prepared, so the tolerance is a share of the whole cycle.
  const Nanos usual = std::clamp(to_nanos(twins.cycle), twins.usual, 3 * twins.usual);
  Occurrence occurrence{.size = evidence, .usual = usual};
  if (evidence >= threshold::kSmallestExcess) {
    // Two ranks that exchange unnamed messages may be stages of a pipeline, and no twins at all.
    const bool certain = operation.whole && timed.call->function != Function::kSendRecv && excess > 2 * tail.hidden &&
                         (tail.hidden == 0 || pass.network.trouble_of(tail.communicator));
    occurrence = {kernel.arrival, excess, usual, origin, certain};
  }
  accounts_.change(site.account, [&](Account& account) { account.excess.add(occurrence, kernel.step); });
}

void WorkMeter::compare_in_groups(Pass& pass, Index host) {
  const Job& job = shard_.job();
  if (job.hosts.size() < 2 || shard_.ranks_on(host).size() < 2) return;
  Keyed<std::pair<Nanos, Nanos>> groups;  // their excesses' sum and number
  for (const bool summed : {false, true}) {
    for (const Index rank : shard_.ranks_on(host)) {
      for (const Gap& gap : pass.gaps[rank]) {
        const KernelNode& kernel = graph_.chain(rank).kernels[gap.kernel];
        const Index operation = pass.timed(graph_, rank, gap).operation;
        if (job.communicators[kernel.communicator].hosts != 1 || kernel.sight != Sight::kExact || gap.usual == 0 ||
            kernel.position == kNobody || !pass.outcomes[operation].in_time || pass.work(graph_, rank, gap).chore)
          continue;
        auto& [sum, count] = groups.at(std::uint64_t{operation} << 32 | gap.twins);
        if (!summed) {
          sum += gap.excess;
          ++count;
        } else if (count > 1) {
          const Nanos longer = gap.excess - (sum - gap.excess) / (count - 1);
          change_speed(rank, [&](Speed& speed) { speed.add(Speed::kGroup, kernel.step, longer, to_nanos(gap.usual)); });
        }
      }
    }
  }
}

Workload WorkMeter::measure(const Layout& layout, std::span<const Outcome> outcomes, const NetworkState& network) {
  Pass pass{layout, outcomes, network, ByRank<std::vector<Gap>>(shard_), {ByRank<std::vector<Work>>(shard_)}};
  for (const Index rank : shard_.ranks()) find_gaps(pass, rank);
  compare_twins(pass);
  measure_slow_tails(pass);
  for (const Index host : shard_.hosts()) {
    discount_tails(pass, host);
    for (const Index rank : shard_.ranks_on(host)) {
      prefetch_calls(graph_.timed_calls().by_rank[rank], Call::kTimes | Call::kWork);
      for (const Site& site : ranks_[rank].sites) {
        if (site.account != kNobody && ranks_[rank].sites.size() < pass.gaps[rank].size())
          accounts_.change(site.account, [](const Account& account) { account.excess.prefetch(); });
      }
      for (Gap& gap : pass.gaps[rank]) charge(pass, rank, gap);
      look_ahead_for_pace(pass, rank);
    }
    compare_in_groups(pass, host);
  }
  estimate_hidden(pass);
  if (graph_.roles().pipelined()) compare_roles(pass);
  return std::move(pass.workload);
}

void WorkMeter::turn(const Accounts::Renumber& renumber) {
  turned_ = true;
  speeds_.turn(no_speeds());
  bases_.turn();
  for (RankWork& rank_work : ranks_) {
    rank_work.site_index.clear();
    for (Site& site : std::exchange(rank_work.sites, {})) {
      site.totals.turn();
      if (site.totals->gaps == 0) continue;
      site.account = renumber(site.account);
      rank_work.site_index.add(site.key);
      rank_work.sites.push_back(std::move(site));
    }
  }
}

void WorkMeter::hand_in() {
  std::vector<std::pair<Index, Speed>> own;
  for (const Index rank : shard_.ranks()) {
    if (!shard_.workers().leads()) own.emplace_back(rank, (*speeds_)[shard_.slot_of(rank)]);
  }
  for (auto& [rank, speed] : shard_.workers().to_leader(std::move(own))) (*speeds_)[rank] = std::move(speed);
}

}  // namespace nccl_skew
