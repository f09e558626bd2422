#include "graph/kernels.h"

namespace nccl_skew {
namespace {

// A queued kernel starts within microseconds of the previous one's end. In a chain of short operations, compute is
// as brief as that, so the transfer sets the scale.
float slack_after(const Stay& stay) {
  const Nanos transfer = std::max<Nanos>(stay.finish - stay.release, 0) + stay.descent;
  return static_cast<float>(std::min(transfer / 8, std::max(30 * kMicrosecond, transfer / 64)));
}

KernelNode node_of(const Job& job, const Visit& visit, Chain& chain) {
  KernelNode kernel{.signature = visit.signature,
                    .communicator = visit.communicator,
                    .bytes = static_cast<float>(visit.bytes),
                    .stream = visit.stream,
                    .function = visit.function,
                    .follows_hole = visit.follows_hole,
                    .out_of_turn = visit.batch < chain.last_batch};
  const bool upward = is_message(visit.function) && visit.peer > visit.position;
  kernel.token = static_cast<std::uint32_t>(hash_of(
      visit.function, job.communicators[visit.communicator].members.size(), kernel.is_large(), upward, visit.paired));
  const std::uint64_t series = hash_of(visit.communicator, visit.function);
  if (kernel.is_large()) {
    chain.series = series;
  } else if (series == chain.series) {
    ++chain.small_in_series;
  }
  kernel.nth = static_cast<std::uint32_t>(visit.sequence) - (kernel.is_large() ? chain.small_in_series : 0);
  return kernel;
}

void add_stay(KernelNode& kernel, const Stay& stay, Index index, const Outcome& outcome) {
  // An early stop is placed by the other members' stamps.
  const bool known = stay.plain || stay.visit->true_stop || outcome.measured;
  const bool first = !std::exchange(kernel.stamped, true);
  kernel.finish_known = known && (first || kernel.finish_known);
  if (first) kernel.stay = index;
  if (first || stay.node.arrival < kernel.arrival) kernel.arrival = stay.node.arrival;
  if (!first && stay.finish < kernel.finish) return;
  kernel.finish = stay.finish;
  kernel.last_stay = index;
  kernel.slack = slack_after(stay);
  kernel.descent = 1.5F * static_cast<float>(stay.descent);
  kernel.tail = static_cast<float>(stay.hidden);
}

}  // namespace

void list_kernels(const Layout& layout, std::span<const Outcome> outcomes, Index rank, std::vector<Stay>& stays,
                  Chain& chain) {
  auto& kernels = chain.kernels;
  chain.carried = std::min(kernels.size(), kReach);
  chain.dropped += static_cast<std::uint32_t>(kernels.size() - chain.carried);
  kernels.erase(kernels.begin(), kernels.end() - static_cast<std::ptrdiff_t>(chain.carried));
  for (KernelNode& kernel : kernels) kernel.stay = kernel.last_stay = kNobody;
  if (const std::size_t needed = kReach + layout.seats(rank).size(); needed > kernels.capacity())
    kernels.reserve(needed);

  auto ahead = layout.look_ahead<Visit::kTimes | Visit::kWork>(rank);
  std::uint64_t batch = 0;
  Index next_stay = 0;
  for (const auto& [visit, serial, operation] : layout.seats(rank)) {
    ahead.step();
    const Index index = visit->usable() ? next_stay++ : kNobody;
    // An operation that lacks a member is given up on late, long after its successors.
    if (visit->batch < chain.last_batch && !layout.operations()[operation].whole) continue;
    if (std::exchange(batch, visit->batch) != visit->batch || kernels.size() == chain.carried)
      kernels.push_back(node_of(layout.job(), *visit, chain));
    chain.last_batch = std::max(chain.last_batch, visit->batch);
    if (index == kNobody) continue;
    KernelNode& kernel = kernels.back();
    if (!kernel.stamped && kernels.size() > 1 && kernels.end()[-2].stamped) {
      kernel.pause = static_cast<float>(outcomes[operation].first_arrival - kernels.end()[-2].finish);
      kernel.launched_ahead = visit->launched && visit->launch < kernels.end()[-2].finish;
    }
    add_stay(kernel, stays[index], index, outcomes[operation]);
    stays[index].kernel = static_cast<Index>(kernels.size() - 1);
  }
}

}  // namespace nccl_skew
