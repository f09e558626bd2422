#include "outline.h"

namespace nccl_skew {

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
    for (const KernelNode& kernel : chain.fresh()) {
      // One with no stamps stands where its predecessor finished.
      const Nanos before = run.kernels.empty() ? chain.carried > 0 ? chain.kernels[chain.carried - 1].finish : 0
                                               : run.kernels.back().finish;
      run.kernels.push_back(kernel.stamped ? Outline::Kernel{kernel.arrival, kernel.finish,
                                                             static_cast<float>(kernel.arrival - kernel.ready),
                                                             works[run.kernels.size()], kernel.edges, kernel.queued}
                                           : Outline::Kernel{.arrival = before, .finish = before});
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
                                   static_cast<float>(meeting.release - timed.node.arrival), waited ? slack : -1};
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
