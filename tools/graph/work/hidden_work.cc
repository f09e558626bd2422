// Estimates the work before kernels that queued.
#include <utility>

#include "work_pass.h"

namespace nccl_skew {

// A forward pass may be hidden from its start, and the optimiser before it says nothing of its batch. So hidden work
// takes its pace from the next measured piece of its step, where that is much longer than the last.
void WorkMeter::look_ahead_for_pace(Pass& pass, Index rank) const {
  const std::vector<KernelNode>& kernels = graph_.chain(rank).kernels;
  std::vector<Gap>& gaps = pass.gaps[rank];
  for (std::size_t next = 0, last = 0; next < gaps.size(); ++next) {
    if (!gaps[next].sets_pace) continue;
    for (std::size_t i = last + 1; i < next && gaps[next].usual > 2 * gaps[last].usual; ++i) {
      const KernelNode& kernel = kernels[gaps[i].kernel];
      if (kernel.sight == KernelNode::Sight::kHidden && kernel.step == kernels[gaps[next].kernel].step)
        gaps[i].pace = gaps[next].pace;
    }
    last = next;
  }
}

// Where most ranks queue behind a slow one, only its work is seen. That is put back to the usual pace, which the
// rank's latest measured work gives, and stands for the others'.
void WorkMeter::estimate_hidden(Pass& pass) {
  using Sight = KernelNode::Sight;
  constexpr float kSlow = 1.02F;
  const auto presumed = [&](Index rank, const KernelNode& kernel) {
    return kernel.position != kNobody ? graph_.program(rank).positions()[kernel.position].presumed : 0;
  };
  // Work that is seen after a kernel that queued holds that one's too.
  const auto stands_alone = [&](Index rank, const KernelNode& kernel) {
    const KernelNode& previous = (&kernel)[-1];
    return kernel.sight == Sight::kExact &&
           (previous.sight != Sight::kHidden || previous.start != kernel.start || presumed(rank, previous) <= 0);
  };
  const auto for_each_gap = [&](auto each) {
    for (const Index rank : shard_.ranks()) {
      const Chain& chain = graph_.chain(rank);
      for (Gap& gap : pass.gaps[rank]) {
        if (const KernelNode& kernel = chain.kernels[gap.kernel];
            kernel.edges.awaited != 1 || kernel.sight != Sight::kExact)
          each(rank, gap, kernel, pass.twins[gap.twins], pass.work(graph_, rank, gap));
      }
    }
  };
  for_each_gap([&](Index rank, Gap& gap, const KernelNode& kernel, const Twins& twins, Work& work) {
    const std::uint64_t key = hash_of(graph_.roles().of(rank), kernel.position, ranks_[rank].sites[gap.site].key);
    const auto length = static_cast<float>(kernel.ready - kernel.start);
    // Where all ranks always queue, one that starts a little late has queued too.
    const Nanos free = kernel.arrival - graph_.chain(rank).kernels[gap.kernel - kernel.edges.behind].finish;
    const bool stray = kernel.edges.always_queued && !twins.fair && gap.pace < kSlow && kernel.edges.behind != 0 &&
                       4 * as_real(free) < length;
    work.hidden = kernel.sight == Sight::kHidden || stray;
    gap.base = stands_alone(rank, kernel) && !stray && !twins.gated
                   ? pass.bases.add(key, length / std::max(gap.pace, 0.1F))
                   : pass.bases.ask(key);
  });
  const std::vector<float> bases =
      pass.bases.settle(shard_.workers(), [&](std::uint64_t key, std::vector<float>& lengths) {
        const float known = !lengths.empty() ? quantile(lengths, 0.5) : bases_->contains(key) ? bases_->at(key) : -1;
        return bases_.change([&](auto& all) { return all[key] = known; });
      });
  for_each_gap([&](Index rank, const Gap& gap, const KernelNode& kernel, const Twins& twins, Work& work) {
    const float base = bases[gap.base];
    if (work.hidden) {
      work.most = static_cast<float>(twins.shortest);
      // The few steps in which it showed may be odd ones, as at start-up. No twin's work can exceed its bound by much.
      const float usual = base >= 0 ? base : presumed(rank, kernel);
      work.likely = (usual > 2 * work.most ? work.most : usual) * gap.pace;
      const bool in_time = pass.outcomes[pass.timed(graph_, rank, gap).operation].in_time;
      work.excess = in_time ? work.likely * std::max(1 - 1 / gap.pace, 0.0F) : 0;
    } else if (work.bounded && stands_alone(rank, kernel) && base >= 0) {
      const float excess =
          std::max(static_cast<float>(kernel.ready - kernel.start) - base - work.network, work.sure_excess);
      const Nanos more = to_nanos(excess - std::exchange(work.excess, excess));
      change_speed(rank, [&](Speed& speed) { speed.excess += more; });
      Node& node = pass.timed(graph_, rank, gap).node;
      node.charge(Node::kOwn, {node.accounts[Node::kOwn], to_nanos(excess)});
    }
  });
}

}  // namespace nccl_skew
