// After a stop that was only thread 0's, the end of that operation looks like work. What that can explain is taken off.
#include "work_pass.h"

namespace nccl_skew {
namespace {

constexpr double kEvenTraffic = 1.1;  // of the twins' median

// Calls `each` with every value and the median of those that have its key: of two middle ones, the lower or the upper.
template <class Value>
void with_medians(std::vector<std::tuple<std::uint64_t, Nanos, Value>>& values, bool upper, auto each) {
  std::ranges::sort(values);
  for_each_run(
      values, [](const auto& value) { return std::get<0>(value); },
      [&](auto alike) {
        for (const auto& one : alike) each(std::get<2>(one), std::get<1>(alike[(alike.size() - (upper ? 0 : 1)) / 2]));
      });
}

}  // namespace

// A slow link delays the end of an all-to-all alike for the ranks of a host, though not for every host. So the most
// that it can have added is the largest of the hosts' median excesses.
void WorkMeter::measure_slow_tails(Pass& pass) const {
  const auto is_slow = [](const std::optional<Charge>& links) { return links && links->amount > 0; };
  if (std::ranges::none_of(pass.network.trouble, is_slow)) return;
  Pool<Nanos> medians;
  std::vector<std::pair<Gap*, Index>> places;
  for (const Index host : shard_.hosts()) {
    std::vector<std::tuple<std::uint64_t, Nanos, std::pair<std::uint64_t, Gap*>>> alike;
    for (const Index rank : shard_.ranks_on(host)) {
      const Chain& chain = graph_.chain(rank);
      for (Gap& gap : pass.gaps[rank]) {
        const Tail tail = tail_before(chain, gap.kernel);
        if (!tail.by_size || tail.hidden == 0 || chain.kernels[gap.kernel].sight != KernelNode::Sight::kExact ||
            !is_slow(pass.network.trouble_of(tail.communicator)))
          continue;
        const std::uint64_t key = hash_of(pass.keys[gap.twins].first, tail.communicator);
        alike.emplace_back(key, gap.excess - pass.twins[gap.twins].usual, std::pair(key, &gap));
      }
    }
    with_medians(alike, true, [&](const auto& own, Nanos median) {
      places.emplace_back(own.second, medians.add(own.first, median));
    });
  }
  const std::vector<Nanos> largest =
      medians.settle(shard_.workers(), [](std::uint64_t, std::vector<Nanos>& all) { return std::ranges::max(all); });
  for (const auto& [gap, place] : places) gap->slow_tail = static_cast<float>(std::max<Nanos>(largest[place], 0));
}

// Leaves in each gap the excess that is certain.
void WorkMeter::discount_tails(Pass& pass, Index host) const {
  const auto discount = [&](Index rank, Gap& gap, Nanos shared) {
    const Tail tail = tail_before(graph_.chain(rank), gap.kernel);
    const std::optional<Charge> links = pass.network.trouble_of(tail.communicator);
    const Charge slow_link = links.value_or(Charge{});
    const Twins& twins = pass.twins[gap.twins];
    if (tail.by_size && (links || shard_.job().communicators[tail.communicator].hosts == 1)) {
      // All that is known of the usual tail is that it is within the usual piece.
      const double larger = std::max(as_real(tail.hidden) / std::max(twins.tail, 1.0F) - kEvenTraffic, 0.0);
      const Nanos slow = std::min(to_nanos(gap.slow_tail), 3 * slow_link.amount / 2);
      const Nanos longer = to_nanos(larger * (std::min<double>(twins.tail, as_real(twins.usual)) + as_real(slow)));
      shared = std::clamp(shared, slow, slow + longer);
    }
    if (shared > tail.hidden + 3 * slow_link.amount || shared <= 0) return;
    gap.excess -= shared;
    if (tail.by_size) {
      // It ended sooner for some ranks, and later for those that had a large message.
      shared = std::max<Nanos>(shared + std::min(gap.excess, to_nanos((kEvenTraffic - 1) * gap.slow_tail)), 0);
    } else {
      gap.discount = static_cast<float>(shared);
    }
    if (slow_link.amount <= 0) return;
    TimedCall& timed = pass.timed(graph_, rank, gap);
    timed.node.charge(Node::kNetwork, {slow_link.account, shared});
    if (!pass.outcomes[timed.operation].in_time) return;
    pass.work(graph_, rank, gap).network = static_cast<float>(shared);
    const Nanos delay = pass.layout.operations()[timed.operation].weighed(shared) /
                        std::ssize(shard_.job().communicators[tail.communicator].members);
    accounts_.change(slow_link.account, [&](Account& link) { link.delay += delay; });
  };
  std::vector<std::tuple<std::uint64_t, Nanos, std::pair<Index, Gap*>>> alike;
  for (const Index rank : shard_.ranks_on(host)) {
    const Chain& chain = graph_.chain(rank);
    prefetch(pass.gaps[rank]);
    prefetch(chain.kernels);
    prefetch(graph_.timed_calls().by_rank[rank]);
    for (Gap& gap : pass.gaps[rank]) {
      const Twins& twins = pass.twins[gap.twins];
      const bool exact = chain.kernels[gap.kernel].sight == KernelNode::Sight::kExact;
      gap.excess = !exact ? 0 : twins.fair ? gap.excess - twins.usual : std::max<Nanos>(gap.excess - twins.usual, 0);
      const Tail tail = tail_before(chain, gap.kernel);
      if (tail.hidden == 0 || !exact) continue;
      tail.by_host ? void(alike.emplace_back(std::uint64_t{gap.twins} << 32 | tail.communicator, gap.excess,
                                             std::pair(rank, &gap)))
                   : discount(rank, gap, gap.excess);
    }
  }
  with_medians(alike, false, [&](const auto& own, Nanos median) { discount(own.first, *own.second, median); });
}

}  // namespace nccl_skew
