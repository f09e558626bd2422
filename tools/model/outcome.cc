#include "model/outcome.h"

namespace nccl_skew {
namespace {

using Member = Outcome::Member;

Member member_at(const Visit& visit, Nanos time) {
  return {visit.order(), visit.rank, time, visit.leave, visit.true_stop};
}

Outcome::Work work_of(const Visit& visit) {
  return {visit.function,   visit.algorithm, visit.protocol, visit.paired,
          visit.batch_size, visit.bytes,     visit.batch,    visit.signature};
}

}  // namespace

void Outcome::add(const Operation& operation) {
  const auto& visits = operation.visits;
  if (visits.empty()) return;
  const Visit* first = &visits.front();
  const Visit* last = first;
  const Visit* first_good = nullptr;
  const Visit* arrived = nullptr;
  const Visit* ready = nullptr;
  for (const Visit& visit : visits) {
    const std::int32_t order = visit.order();
    if (order < first->order()) first = &visit;
    if (order >= last->order()) last = &visit;
    unfinished += visit.flaw == Flaw::kUnfinished ? 1 : 0;
    if (!visit.usable()) continue;
    if (usable++ == 0) first_good = arrived = ready = &visit;
    if (order < first_good->order()) first_good = &visit;
    if (visit.arrival > arrived->arrival || (visit.arrival == arrived->arrival && order >= arrived->order()))
      arrived = &visit;
    if (visit.ready > ready->ready || (visit.ready == ready->ready && order < ready->order())) ready = &visit;
    first_arrival = std::min(first_arrival, visit.arrival);
    first_true_stop = std::min(first_true_stop, visit.true_stop ? visit.leave : kMaxTime);
    last_stop = std::max(last_stop, visit.leave);
    early_stops = early_stops || !visit.true_stop;
  }
  front = member_at(*first, first->arrival);
  back = member_at(*last, last->arrival);
  front_work = work_of(*first);
  back_work = work_of(*last);
  if (arrived == nullptr) return;
  first_usable = member_at(*first_good, first_good->arrival);
  last_to_arrive = member_at(*arrived, arrived->arrival);
  last_ready = member_at(*ready, ready->ready);
}

void Outcome::merge(const Outcome& more) {
  const auto take = [](Member& own, const Member& other, auto key) {
    const bool better = other && (!own || key(other) > key(own));
    if (better) own = other;
    return better;
  };
  const auto first = [](const Member& m) { return -m.order; };
  if (take(front, more.front, first)) front_work = more.front_work;
  if (take(back, more.back, [](const Member& m) { return m.order; })) back_work = more.back_work;
  take(first_usable, more.first_usable, first);
  take(last_to_arrive, more.last_to_arrive, [](const Member& m) { return std::pair(m.time, m.order); });
  take(last_ready, more.last_ready, [](const Member& m) { return std::pair(m.time, -m.order); });
  unfinished += more.unfinished;
  usable += more.usable;
  first_arrival = std::min(first_arrival, more.first_arrival);
  first_true_stop = std::min(first_true_stop, more.first_true_stop);
  last_stop = std::max(last_stop, more.last_stop);
  early_stops = early_stops || more.early_stops;
}

Nanos Outcome::transfer() const {
  if (is_message(back_work.function)) return back.leave - last_ready.time;
  return (last_ready.true_stop ? last_ready.leave : last_stop) - last_ready.time;
}

}  // namespace nccl_skew
