#include "outline.h"

namespace nccl_skew {
namespace {

// The members of a ring leave one after another, each a slow message's time apart. On a sound one they would not.
float lag_of(const TimedCall& timed, const Outcome& outcome, const Delay& delay) {
  if (delay.spread == 0 || !timed.plain || !outcome.last_ready.true_stop) return 0;
  return std::clamp(static_cast<float>(timed.finish - outcome.last_ready.leave), -std::min(delay.network, delay.spread),
                    delay.spread);
}

// Between a forward pass's last prefetch and the backward pass's first lie two layers, and a wait for that prefetch.
void split_at_prefetch(Outline::Kernel& kernel, const KernelNode& prefetch) {
  const Nanos ready = kernel.arrival - static_cast<Nanos>(kernel.age);
  if (!prefetch.stamped || !prefetch.finish_known || ready <= prefetch.finish) return;
  kernel.lead = static_cast<float>(std::min(ready - prefetch.finish, (ready - prefetch.arrival) / 2));
  kernel.edges.base = kernel.edges.awaited = 1;
}

}  // namespace

Outline outline_of(const Layout& layout, std::span<const Outcome> outcomes, Graph& graph, const NetworkState& network,
                   Workload workload) {
  const auto& operations = layout.operations();
  Outline outline{.gates = std::move(workload.gates)};
  std::uint32_t members = 0;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    outline.meetings.push_back(
        {outcomes[i].last_to_arrive.time, operations[i].id(), network.delays[i], members, 0, operations[i].weight});
    members += static_cast<std::uint32_t>(operations[i].calls.size());
  }
  outline.members.resize(members);

  for (const Index rank : layout.shard().ranks()) {
    Chain& chain = graph.chain(rank);
    if (chain.fresh().empty()) continue;
    const std::vector<TimedCall>& timed_calls = graph.timed_calls().by_rank[rank];
    const std::vector<Work> works = std::move(workload.by_rank[rank]);
    prefetch(chain.kernels);
    prefetch(timed_calls);
    Outline::Run& run =
        outline.runs.emplace_back(Outline::Run{rank, static_cast<std::uint32_t>(chain.dropped + chain.carried)});
    run.kernels.reserve(works.size());
    const auto& positions = graph.program(rank).positions();
    for (const KernelNode& kernel : chain.fresh()) {
      // One with no stamps stands where its predecessor finished.
      const Nanos before = run.kernels.empty() ? chain.carried > 0 ? chain.kernels[chain.carried - 1].finish : 0
                                               : run.kernels.back().finish;
      run.kernels.push_back(kernel.stamped ? Outline::Kernel{kernel.arrival, kernel.finish,
                                                             static_cast<float>(kernel.arrival - kernel.ready),
                                                             works[run.kernels.size()], kernel.edges, kernel.queued}
                                           : Outline::Kernel{.arrival = before, .finish = before});
      if (kernel.sight == KernelNode::Sight::kExact && kernel.position != kNobody &&
          positions[kernel.position].follows_two_layers)
        split_at_prefetch(run.kernels.back(), (&kernel)[-1]);
    }
    for (const TimedCall& timed : timed_calls) {
      if (timed.kernel == kNobody) continue;
      Outline::Kernel& kernel = run.kernels[timed.kernel - chain.carried];
      Outline::Meeting& meeting = outline.meetings[timed.operation];
      kernel.weight = meeting.weight;
      const auto slack = static_cast<float>(kernel.finish - timed.finish);
      // One that stayed long and left at about the release waited for it, whatever the clocks say.
      const bool waited =
          timed.finish + (timed.finish - timed.node.arrival) / 8 >= meeting.release || timed.release >= meeting.release;
      const Outline::Member member{rank, chain.dropped + timed.kernel,
                                   static_cast<float>(meeting.release - timed.node.arrival), waited ? slack : -1,
                                   lag_of(timed, outcomes[timed.operation], meeting.delay)};
      outline.members[meeting.first + meeting.count++] = member;
      ++kernel.meetings;
      if (waited) continue;
      outline.meetings.push_back({timed.node.arrival,
                                  hash_of(meeting.id, rank),
                                  {},
                                  static_cast<std::uint32_t>(outline.members.size()),
                                  1,
                                  kernel.weight});
      outline.members.push_back({rank, member.kernel, 0, slack});
      ++kernel.meetings;
    }
  }
  std::erase_if(outline.meetings, [](const Outline::Meeting& meeting) { return meeting.count == 0; });
  return outline;
}

}  // namespace nccl_skew
