#include "screen.h"

#include <span>

#include "model/proof.h"
#include "util/key_index.h"

namespace nccl_skew {
namespace {

using Calls = std::span<Call*>;

void describe_batch(const Job& job, const Capabilities& sees, Calls batch) {
  bool sends = false;
  bool receives = false;
  for (const Call* call : batch) {
    sends = sends || call->function == Function::kSend;
    receives = receives || call->function == Function::kRecv;
  }
  // In a ring of exchanges the peers differ, and which of them has the higher number means nothing.
  const bool one_peer = std::ranges::all_of(batch, [&](const Call* v) { return v->peer == batch.front()->peer; });
  std::uint64_t signature = 0;
  std::uint64_t turn = 0;
  for (const Call* call : batch) {
    const Communicator& communicator = job.communicators[call->communicator];
    const bool message = is_message(call->function);
    const int size = call->function == Function::kAllToAll ? 0 : size_class(call->bytes);
    signature +=
        hash_of(call->function, communicator.members.size(), size, message && one_peer && call->peer > call->position);
    turn += hash_of(message ? 0 : communicator.kind, call->sequence);
  }
  for (Call* call : batch) {
    call->signature = signature;
    call->turn = turn;
    call->batch_size = static_cast<std::uint16_t>(std::min<std::size_t>(batch.size(), 0xffff));
    call->paired = sends && receives;
    call->true_stop = stop_is_finish(job, sees, *call);
    if (call->true_stop) call->finished_by = call->stop;
  }
}

// A communicator's kernels run one after another. A call whose stamps are later than a following kernel's has read
// another operation's slot in NCCL's ring, unless that kernel's are the wrong ones: stale, from before its launch.
void check_order(Calls calls) {
  auto usual_offset = [&, known = std::optional<Nanos>()]() mutable {  // of the timer, or a little less
    std::vector<Nanos> offsets;
    for (const Call* call : known ? Calls() : calls) {
      if (call->usable() || call->flaw == Flaw::kOverrun) offsets.push_back(wrapping_sub(call->stop.ns, call->seen.ns));
    }
    return *(known = known ? known : quantile(offsets, 0.5));
  };
  constexpr Nanos kSlack = 50 * kMillisecond;  // for drift and slow polling

  std::vector<Calls> batches;
  batches.reserve(calls.size());
  for_each_run(calls, &Call::batch, [&](Calls batch) { batches.push_back(batch); });
  const Call* next = nullptr;
  std::size_t since_next = 0;
  for (std::size_t i = batches.size(); i-- > 0;) {
    const Call* earliest = nullptr;
    for (Call* call : batches[i]) {
      if (!call->usable()) continue;
      // A timer that was reset makes all later stamps earlier. That shows in their offset from the host's clock.
      const bool comparable =
          next != nullptr && as_real(next->stop - call->stop) > as_real(next->launched - call->seen) - as_real(kSlack);
      if (comparable && call->stop > next->stop) {
        call->flaw = Flaw::kOverrun;
        continue;
      }
      if (comparable && !call->true_stop && since_next == 0 && next->start >= call->stop)
        call->finished_by = next->start;
      if (earliest == nullptr || call->start < earliest->start) earliest = call;
    }
    // A lone kernel that seems to precede its predecessor as well as its own launch is not held against others.
    const bool stale = earliest != nullptr && i > 0 && batches[i - 1].front()->start > earliest->stop &&
                       earliest->launched &&
                       as_real(wrapping_sub(earliest->stop.ns, earliest->launched.ns)) < as_real(usual_offset());
    since_next = earliest != nullptr && !stale ? 0 : since_next + 1;
    if (since_next == 0) next = earliest;
  }
}

}  // namespace

void Screen::apply(const Layout& layout) {
  std::vector<Call*> calls;
  KeyIndex memberships;
  std::vector<std::vector<Call*>> by_membership;
  layout.for_each_process([&](Index process, std::span<const CallRef> refs) {
    if (refs.empty()) return;
    auto ahead = layout.look_ahead<Call::kTimes | Call::kWork | Call::kStamps>(refs.front().call->rank);
    calls.clear();
    for (const CallRef& ref : refs) calls.push_back(ref.call);
    for_each_run(calls, &Call::batch, [&](Calls batch) {
      ahead.step();
      describe_batch(job_, layout.sees(), batch);
      const bool hole = batch.front()->serial != last_serial_[process] + 1 || batch.front()->serial == 1;
      for (Call* call : batch) call->follows_hole = hole;
      // An operation that was given up comes long after its turn.
      last_serial_[process] = std::max(last_serial_[process], batch.back()->serial);
    });
    if (!layout.sees().gpu_timers) return;

    memberships.clear();
    for (Call* call : calls) {
      const Index place = memberships.add(std::uint64_t{call->rank} << 32 | call->communicator).first;
      if (place == by_membership.size()) by_membership.emplace_back();
      by_membership[place].push_back(call);
    }
    for (auto& own : std::span(by_membership).first(memberships.size())) {
      check_order(own);
      own.clear();
    }
  });
}

}  // namespace nccl_skew
