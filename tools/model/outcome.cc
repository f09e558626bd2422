#include "outcome.h"

namespace nccl_skew {
namespace {

using Member = Outcome::Member;

Member member_at(const Call& call, Nanos time) { return {call.order(), call.rank, time, call.leave, call.true_stop}; }

Outcome::Work work_of(const Call& call) {
  return {call.function,   call.algorithm, call.protocol, call.paired,
          call.batch_size, call.bytes,     call.batch,    call.signature};
}

}  // namespace

void Outcome::add(const Operation& operation) {
  const auto& calls = operation.calls;
  if (calls.empty()) return;
  const Call* first = &calls.front();
  const Call* last = first;
  const Call* first_good = nullptr;
  const Call* arrived = nullptr;
  const Call* ready = nullptr;
  for (const Call& call : calls) {
    const std::int32_t order = call.order();
    if (order < first->order()) first = &call;
    if (order >= last->order()) last = &call;
    unfinished += call.flaw == Flaw::kUnfinished ? 1 : 0;
    if (!call.usable()) continue;
    if (usable++ == 0) first_good = arrived = ready = &call;
    if (order < first_good->order()) first_good = &call;
    if (call.arrival > arrived->arrival || (call.arrival == arrived->arrival && order >= arrived->order()))
      arrived = &call;
    if (call.ready > ready->ready || (call.ready == ready->ready && order < ready->order())) ready = &call;
    first_arrival = std::min(first_arrival, call.arrival);
    first_true_stop = std::min(first_true_stop, call.true_stop ? call.leave : kMaxTime);
    last_stop = std::max(last_stop, call.leave);
    early_stops = early_stops || !call.true_stop;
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
