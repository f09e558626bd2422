#include "unseen_waits.h"

#include "parallel/pool.h"

namespace nccl_skew {

void find_waits_for_unseen(const Layout& layout, std::span<const Outcome> outcomes, std::span<NamedCharge> charges,
                           std::span<Delay> delays) {
  const Job& job = layout.job();
  if (!has_unseen_members(job)) return;
  const auto& operations = layout.operations();
  std::vector<std::pair<std::size_t, Index>> lacking;  // and the place of its like
  Pool<Nanos> transfers;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    const Outcome& outcome = outcomes[i];
    if (!layout.owns(operation) || operation.first || outcome.usable != operation.size || operation.mismatched)
      continue;
    const Communicator& communicator = job.communicators[operation.communicator];
    const bool lacks = !operation.whole && !communicator.is_whole();
    if (!lacks && !operation.whole) continue;
    const bool uneven = operation.function == Function::kAllToAll;
    const Index like = transfers.add(
        hash_of(operation.function, communicator.members.size(), uneven ? 0 : size_class(outcome.back_work.bytes),
                operation.function == Function::kSendRecv || communicator.hosts > 1),
        outcome.transfer());
    if (lacks) lacking.emplace_back(i, like);
  }
  const std::vector<Nanos> quickest =
      transfers.settle(layout.workers(), [](std::uint64_t, std::vector<Nanos>& all) { return quantile(all, 0.1); });
  for (const auto& [i, like] : lacking) {
    const Nanos excess = outcomes[i].transfer() - quickest[like];
    if (excess < std::max(threshold::kSmallestExcess, quickest[like] / 5)) continue;
    charges[i] = {{Account::kUnseen, operations[i].communicator}, excess};
    if (outcomes[i].in_time) delays[i].unseen = static_cast<float>(excess);
  }
}

}  // namespace nccl_skew
