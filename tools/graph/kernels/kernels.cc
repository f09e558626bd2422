#include "kernels.h"

namespace nccl_skew {
namespace {

// In a chain of short operations, compute is as brief as the gap before a queued kernel, so the transfer sets the
// scale.
float slack_after(const TimedCall& timed) {
  const Nanos transfer = std::max<Nanos>(timed.finish - timed.release, 0) + timed.descent;
  return static_cast<float>(std::min(transfer / 8, std::max(threshold::kLaunchGap, transfer / 64)));
}

KernelNode node_of(const Job& job, const Call& call, Chain& chain) {
  KernelNode kernel{.signature = call.signature,
                    .communicator = call.communicator,
                    .bytes = static_cast<float>(call.bytes),
                    .stream = call.stream,
                    .function = call.function,
                    .follows_hole = call.follows_hole,
                    .resumes = call.resumes(),
                    .out_of_turn = call.batch < chain.last_batch};
  const bool upward = is_message(call.function) && call.peer > call.position;
  kernel.token = static_cast<std::uint32_t>(hash_of(call.function, job.communicators[call.communicator].members.size(),
                                                    kernel.is_large(), upward, call.paired));
  const std::uint64_t series = hash_of(call.communicator, call.function);
  if (kernel.is_large()) {
    chain.series = series;
  } else if (series == chain.series) {
    ++chain.small_in_series;
  }
  kernel.nth = static_cast<std::uint32_t>(call.sequence) - (kernel.is_large() ? chain.small_in_series : 0);
  return kernel;
}

void add_call(KernelNode& kernel, const TimedCall& timed, Index index, const Outcome& outcome) {
  // An early stop is placed by the other members' stamps.
  const bool known = timed.plain || timed.call->true_stop || outcome.measured;
  const bool first = !std::exchange(kernel.stamped, true);
  kernel.finish_known = known && (first || kernel.finish_known);
  if (first) kernel.call = index;
  if (first || timed.node.arrival < kernel.arrival) kernel.arrival = timed.node.arrival;
  if (!first && timed.finish < kernel.finish) return;
  kernel.finish = timed.finish;
  kernel.last_call = index;
  kernel.slack = slack_after(timed);
  kernel.descent = 1.5F * static_cast<float>(timed.descent);
  kernel.tail = static_cast<float>(timed.hidden);
}

}  // namespace

void list_kernels(const Layout& layout, std::span<const Outcome> outcomes, Index rank,
                  std::vector<TimedCall>& timed_calls, Chain& chain) {
  auto& kernels = chain.kernels;
  chain.carried = std::min(kernels.size(), kReach);
  chain.dropped += static_cast<std::uint32_t>(kernels.size() - chain.carried);
  kernels.erase(kernels.begin(), kernels.end() - static_cast<std::ptrdiff_t>(chain.carried));
  for (KernelNode& kernel : kernels) kernel.call = kernel.last_call = kNobody;
  if (const std::size_t needed = kReach + layout.calls_of(rank).size(); needed > kernels.capacity())
    kernels.reserve(needed);

  auto ahead = layout.look_ahead<Call::kTimes | Call::kWork>(rank);
  std::uint64_t batch = 0;
  Index next_call = 0;
  for (const auto& [call, serial, operation] : layout.calls_of(rank)) {
    ahead.step();
    const Index index = call->usable() ? next_call++ : kNobody;
    // An operation that lacks a member is given up on late, long after its successors.
    if (call->batch < chain.last_batch && !layout.operations()[operation].whole) continue;
    if (std::exchange(batch, call->batch) != call->batch || kernels.size() == chain.carried)
      kernels.push_back(node_of(layout.job(), *call, chain));
    chain.last_batch = std::max(chain.last_batch, call->batch);
    if (index == kNobody) continue;
    KernelNode& kernel = kernels.back();
    if (!kernel.stamped && call->launched) kernel.launch = call->launch;
    if (!kernel.stamped && kernels.size() > 1 && kernels.end()[-2].stamped) {
      kernel.pause = static_cast<float>(outcomes[operation].first_arrival - kernels.end()[-2].finish);
      kernel.launched_ahead = call->launched && call->launch < kernels.end()[-2].finish;
    }
    add_call(kernel, timed_calls[index], index, outcomes[operation]);
    timed_calls[index].kernel = static_cast<Index>(kernels.size() - 1);
  }
}

}  // namespace nccl_skew
