#include "constraints.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

bool is_barrier(const Operation& operation) { return synchronises(operation.function) && !operation.mismatched; }

// Of each communicator that this shard owns, the barriers that have usable stamps.
std::vector<std::vector<Index>> barriers_by_communicator(const Layout& layout, const std::vector<Outcome>& outcomes) {
  Keyed<std::vector<Index>> found;
  for (Index index = 0; index < outcomes.size(); ++index) {
    const Operation& operation = layout.operations()[index];
    if (!layout.owns(operation) || !is_barrier(operation) || !outcomes[index].last_to_arrive) continue;
    found.at(operation.communicator).push_back(index);
  }
  return std::move(found.values());
}

// The lowest, if there are several.
Index commonest(std::vector<Index>& ranks) {
  std::ranges::sort(ranks);
  std::pair<std::size_t, Index> best{0, kNobody};
  for_each_run(ranks, std::identity(), [&](auto same) {
    if (same.size() > best.first) best = {same.size(), same.front()};
  });
  return best.second;
}

}  // namespace

void set_aside_acausal(const Layout& layout, std::vector<Outcome>& outcomes) {
  constexpr Nanos kMargin = 20 * kMicrosecond;
  constexpr std::size_t kFewestWitnesses = 16;
  std::vector<char> acausal(outcomes.size());
  // How long after the last arrival each operation's first rank left.
  std::vector<std::pair<Nanos, Index>> slacks;
  for (const std::vector<Index>& barriers : barriers_by_communicator(layout, outcomes)) {
    slacks.clear();
    for (const Index index : barriers) {
      const Outcome& outcome = outcomes[index];
      if (outcome.last_to_arrive.true_stop)
        slacks.emplace_back(outcome.first_true_stop - outcome.last_to_arrive.time, index);
    }
    if (slacks.size() < kFewestWitnesses || quantile(slacks, 0.25).first < -kMargin) continue;
    const Nanos limit = -kMargin - std::abs(quantile(slacks, 0.5).first);
    for (const auto& [slack, index] : slacks) acausal[index] = slack < limit ? 1 : 0;
  }
  layout.spread(acausal);
  for (Index index = 0; index < outcomes.size(); ++index) {
    if (acausal[index] == 0) continue;
    outcomes[index] = {};
    for (Call& call : layout.operations()[index].calls) call.flaw = call.usable() ? Flaw::kAcausal : call.flaw;
  }
}

Constraints::Constraints(const Layout& layout, const std::vector<Outcome>& outcomes, const Placement& placement,
                         Index reference_host, double fuzz)
    : layout_(layout), placement_(placement), fuzz_(fuzz), witnesses_(outcomes.size()) {
  choose_witnesses(outcomes, reference_host);
  layout.spread(witnesses_);
  for (const Index rank : layout.shard().ranks()) {
    prefetch(layout.calls_of(rank));
    for (const CallRef& ref : layout.calls_of(rank)) {
      for (Witness& witness : witnesses_[ref.operation]) {
        if (witness.rank == rank && ref.call->usable() && witness.clock == kNobody) witness = testimony(*ref.call);
      }
    }
  }
  layout.agree(witnesses_, [](Witnesses& into, const Witnesses& more) {
    for (std::size_t i = 0; i < into.size(); ++i) into[i] = more[i].clock != kNobody ? more[i] : into[i];
  });
}

// A communicator's witnesses are the GPU that is last most often, whose edges are the tightest, and one of the
// reference host, for short paths. A message's is its sender.
void Constraints::choose_witnesses(const std::vector<Outcome>& outcomes, Index reference_host) {
  const Job& job = layout_.job();
  std::vector<Index> lasts;
  for (const std::vector<Index>& barriers : barriers_by_communicator(layout_, outcomes)) {
    lasts.clear();
    for (const Index index : barriers) lasts.push_back(outcomes[index].last_to_arrive.rank);
    const Index often_last = commonest(lasts);
    const auto& members = job.communicators[layout_.operations()[barriers.front()].communicator].members;
    const auto near =
        std::ranges::find_if(members, [&](Index r) { return r != kNobody && job.ranks[r].host == reference_host; });
    for (const Index index : barriers)
      witnesses_[index] = {{{often_last}, {near != members.end() && *near != often_last ? *near : kNobody}}};
  }
  for (Index index = 0; index < outcomes.size(); ++index) {
    const Operation& operation = layout_.operations()[index];
    const Outcome::Work& send = outcomes[index].front_work;
    if (send.function == Function::kSend && operation.size == 2 && !operation.mismatched &&
        (send.bytes > 0 || !layout_.sees().exact_sizes))
      witnesses_[index][0].rank = outcomes[index].front.rank;
  }
}

// What CUPTI timed is on the host's clock, and less exact.
Constraints::Witness Constraints::testimony(const Call& call) const {
  const Job& job = layout_.job();
  const GpuTimeline& gpu = placement_.lines.gpus[call.rank];
  const bool by_cupti = gpu.from_cupti && call.kernel_end;
  const double slack = by_cupti ? kProfilerStampError : 0;
  Witness witness{call.rank, by_cupti ? job.ranks[call.rank].host : gpu_clock(job, call.rank),
                  as_real(call.arrival) - slack};
  if (call.finished_by && call.function != Function::kSend)
    witness.finish = placement_.job_time(call.rank, call.finished_by + gpu.timer->tick()) + fuzz_ + slack;
  return witness;
}

void Constraints::add(Index host, Causality& causality) const {
  const auto arrives_before_finish = [&](const Witness& arriving, const Witness& finishing) {
    if (finishing.finish < kInfinity)
      causality.precedes(arriving.clock, arriving.arrival, finishing.clock, finishing.finish);
  };
  for (const Index rank : layout_.shard().ranks_on(host)) {
    auto ahead = layout_.look_ahead<Call::kTimes | Call::kWork>(rank);
    prefetch(layout_.wires_to(rank));
    for (const CallRef& ref : layout_.calls_of(rank)) {
      ahead.step();
      if (!ref.call->usable()) continue;
      const Witness own = testimony(*ref.call);
      for (const Witness& witness : witnesses_[ref.operation]) {
        if (witness.clock == kNobody) continue;
        arrives_before_finish(witness, own);
        arrives_before_finish(own, witness);
      }
    }
    for (const Wire& wire : layout_.wires_to(rank)) {
      if (wire.proves)
        causality.precedes(layout_.job().ranks[wire.from].host, as_real(wire.begin), host, as_real(wire.end));
    }
  }
}

}  // namespace nccl_skew
