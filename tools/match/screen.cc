#include "match/screen.h"

#include <span>

#include "model/key_index.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

using Visits = std::span<Visit*>;

// Calls `each` with every run of visits that one kernel served.
template <class Each>
void for_each_batch(Visits visits, Each each) {
  for (std::size_t begin = 0, end = 0; begin < visits.size(); begin = end) {
    while (end < visits.size() && visits[end]->batch == visits[begin]->batch) ++end;
    each(visits.subspan(begin, end - begin));
  }
}

void describe_batch(const Job& job, Visits batch) {
  bool sends = false;
  bool receives = false;
  for (const Visit* visit : batch) {
    sends = sends || visit->function == Function::kSend;
    receives = receives || visit->function == Function::kRecv;
  }
  // In a ring of exchanges the peers differ, and which of them has the higher number means nothing.
  const bool one_peer =
      std::all_of(batch.begin(), batch.end(), [&](const Visit* v) { return v->peer == batch.front()->peer; });
  std::uint64_t signature = 0;
  std::uint64_t turn = 0;
  for (const Visit* visit : batch) {
    const Communicator& communicator = job.communicators[visit->communicator];
    const bool message = is_message(visit->function);
    const int size = visit->function == Function::kAllToAll ? 0 : size_class(visit->bytes);
    signature += hash_of(visit->function, communicator.members.size(), size,
                         message && one_peer && visit->peer > visit->position);
    turn += hash_of(message ? 0 : communicator.kind, visit->sequence);
  }
  for (Visit* visit : batch) {
    visit->signature = signature;
    visit->turn = turn;
    visit->batch_size = static_cast<std::uint16_t>(std::min<std::size_t>(batch.size(), 0xffff));
    visit->paired = sends && receives;
    visit->true_stop = stop_is_finish(job, *visit);
    if (visit->true_stop) visit->finished_by = visit->stop;
  }
}

// A communicator's kernels run one after another. A visit whose stamps are later than a following kernel's has read
// another operation's slot in NCCL's ring, unless that kernel's are the wrong ones: stale, from before its launch.
void check_order(Visits visits) {
  auto usual_offset = [&, known = std::optional<Nanos>()]() mutable {  // of the timer, or a little less
    std::vector<Nanos> offsets;
    for (const Visit* visit : known ? Visits() : visits) {
      if (visit->usable() || visit->flaw == Flaw::kOverrun)
        offsets.push_back(wrapping_sub(visit->stop.ns, visit->seen.ns));
    }
    return *(known = known ? known : quantile(offsets, 0.5));
  };
  constexpr Nanos kSlack = 50 * kMillisecond;  // for drift and slow polling

  std::vector<Visits> batches;
  batches.reserve(visits.size());
  for_each_batch(visits, [&](Visits batch) { batches.push_back(batch); });
  const Visit* next = nullptr;
  std::size_t since_next = 0;
  for (std::size_t i = batches.size(); i-- > 0;) {
    const Visit* earliest = nullptr;
    for (Visit* visit : batches[i]) {
      if (!visit->usable()) continue;
      // A timer that was reset makes all later stamps earlier. That shows in their offset from the host's clock.
      const bool comparable = next != nullptr && as_real(next->stop - visit->stop) >
                                                     as_real(next->launched - visit->seen) - as_real(kSlack);
      if (comparable && visit->stop > next->stop) {
        visit->flaw = Flaw::kOverrun;
        continue;
      }
      if (comparable && !visit->true_stop && since_next == 0 && next->start >= visit->stop)
        visit->finished_by = next->start;
      if (earliest == nullptr || visit->start < earliest->start) earliest = visit;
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
  std::vector<Visit*> visits;
  KeyIndex memberships;
  std::vector<std::vector<Visit*>> by_membership;
  layout.for_each_process([&](Index process, std::span<const Seat> seats) {
    if (seats.empty()) return;
    auto ahead = layout.look_ahead<Visit::kTimes | Visit::kWork | Visit::kStamps>(seats.front().visit->rank);
    visits.clear();
    for (const Seat& seat : seats) visits.push_back(seat.visit);
    for_each_batch(visits, [&](Visits batch) {
      ahead.step();
      describe_batch(job_, batch);
      const bool hole = batch.front()->serial != last_serial_[process] + 1 || batch.front()->serial == 1;
      for (Visit* visit : batch) visit->follows_hole = hole;
      // An operation that was given up comes long after its turn.
      last_serial_[process] = std::max(last_serial_[process], batch.back()->serial);
    });
    if (job_.imported) return;

    memberships.clear();
    for (Visit* visit : visits) {
      const Index place = memberships.add(std::uint64_t{visit->rank} << 32 | visit->communicator).first;
      if (place == by_membership.size()) by_membership.emplace_back();
      by_membership[place].push_back(visit);
    }
    for (auto& own : std::span(by_membership).first(memberships.size())) {
      check_order(own);
      own.clear();
    }
  });
}

}  // namespace nccl_skew
