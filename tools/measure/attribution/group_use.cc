#include "group_use.h"

#include "model/proof.h"

namespace nccl_skew {

namespace {

bool exchanges(Function function) { return is_message(function) || function == Function::kSendRecv; }

}  // namespace

void GroupUses::regroup() {
  led_.clear();
  const auto& communicators = shard_.job().communicators;
  for (Index index = 0; index < communicators.size(); ++index) {
    const auto& members = communicators[index].members;
    const Index first = members.empty() ? kNobody : std::ranges::min(members);
    if (first != kNobody && shard_.has(first)) led_[first].push_back(index);
  }
}

void GroupUses::add(Graph& graph) {
  for (const auto& [rank, communicators] : led_) {
    const std::span<const KernelNode> kernels = graph.chain(rank).fresh();
    for (std::size_t i = 0; i + 1 < kernels.size(); ++i) {
      const KernelNode& kernel = kernels[i];
      if ((kernel.bytes > 0 && !kernel.is_large()) || !std::ranges::binary_search(communicators, kernel.communicator))
        continue;
      const Function function = kernel.function;
      GroupUse& use = uses_[kernel.communicator];
      ++use.kernels[synchronises(function)            ? GroupUse::kReductions
                    : function == Function::kAllToAll ? GroupUse::kAllToAlls
                    : exchanges(function)             ? GroupUse::kMessages
                                                      : GroupUse::kOthers];
      if (!synchronises(function)) continue;
      if (const KernelNode& next = kernels[i + 1]; !exchanges(next.function)) {
        ++use.followed;
        use.blocking += next.edges.awaited == 1 && kernel.precedes(next) ? 1 : 0;
      }
      if (kernel.position == kNobody) continue;
      ++use.in_steps;
      use.steps += std::exchange(use.last_step, kernel.step) != kernel.step ? 1 : 0;
    }
  }
}

}  // namespace nccl_skew
