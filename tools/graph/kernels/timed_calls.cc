#include "timed_calls.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

bool waits_for_all(Function function) { return function == Function::kAllToAll || synchronises(function); }

// Whether `waiter` cannot finish without `other`. Other waits are possible, since buffers fill.
bool must_wait(Function function, const Call& waiter, const Releaser& other) {
  switch (function) {
    case Function::kBroadcast:
    case Function::kScatter:
      return other.root;
    case Function::kReduce:
    case Function::kGather:
      return waiter.position == waiter.peer;
    case Function::kSendRecv:
      return waiter.function == Function::kRecv;
    default:
      return waits_for_all(function);
  }
}

// A call is released by the latest arrival that it needs, or that came before it left.
Releaser* find_releaser(const Call& call, std::span<Releaser> all, Releaser* root) {
  const Function function = is_message(call.function) ? Function::kSendRecv : call.function;
  if (must_wait(function, call, all.back())) return &all.back();
  Releaser* latest = &std::ranges::upper_bound(all, std::max(call.leave, call.arrival), {}, &Releaser::arrival)[-1];
  return root != nullptr && root > latest && must_wait(function, call, *root) ? root : latest;
}

// In a tree the root stops when the upward half is done, and the way down takes about as long. The way up is short
// when a rank near the root comes last, so it is taken from the slower operations of each kind.
std::vector<Nanos> downward_times(const Layout& layout, std::span<const Outcome> outcomes) {
  const auto& operations = layout.operations();
  const auto kind_of = [&](std::size_t i) {
    return hash_of(operations[i].communicator, outcomes[i].front_work.signature);
  };
  Keyed<std::vector<Nanos>> upward;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    if (!outcome.measured || outcome.front.true_stop || !synchronises(operations[i].function) ||
        !layout.owns(operations[i]))
      continue;
    upward.at(kind_of(i)).push_back(outcome.transfer());
  }
  for (std::vector<Nanos>& all : upward.values()) all = {std::max<Nanos>(quantile(all, 0.9), 0)};
  std::vector<Nanos> times(operations.size());
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (const Index kind = outcomes[i].early_stops ? upward.index().find(kind_of(i)) : kNobody; kind != kNobody)
      times[i] = upward.values()[kind].front();
  }
  layout.spread(times);
  return times;
}

// When each send's data had all come, as far as sampled messages show.
std::vector<Nanos> receipts(const Layout& layout, std::span<const Outcome> outcomes) {
  std::vector<Nanos> times(outcomes.size(), kMinTime);
  if (!contains(layout.operations(), Function::kSendRecv, &Operation::function)) return times;
  for (const Wire& wire : layout.segment().wires) {
    if (layout.operations()[wire.operation].function == Function::kSendRecv &&
        wire.to == outcomes[wire.operation].back.rank)
      times[wire.operation] = std::max(times[wire.operation], wire.end);
  }
  return times;
}

// A plain call gets its release here. False if the rank has others.
bool list_arrivals(const Layout& layout, std::span<const Outcome> outcomes, Index rank, const RankAlignment& alignment,
                   TimedCalls& timed_calls) {
  constexpr std::size_t kAhead = 6;
  std::vector<TimedCall>& own = timed_calls.by_rank[rank];
  own.reserve(layout.calls_of(rank).size() + kAhead);
  bool all_plain = true;
  auto ahead = layout.look_ahead<Call::kTimes>(rank);
  for (const auto& [call, serial, operation] : layout.calls_of(rank)) {
    ahead.step();
    if (!call->usable()) {
      call->release = call->arrival;
      continue;
    }
    hint(own.data() + own.size() + kAhead);
    hint(reinterpret_cast<const char*>(own.data() + own.size() + kAhead) + kCacheLine);
    const bool plain = call->true_stop && waits_for_all(call->function);
    all_plain = all_plain && plain;
    own.push_back({.call = call,
                   .operation = operation,
                   .plain = plain,
                   .release = call->arrival,
                   .finish = call->leave,
                   .node = {.arrival = call->arrival}});
  }
  for (Index index = 0; index < own.size(); ++index) {
    TimedCall& timed = own[index];
    const Call& call = *timed.call;
    const Outcome& outcome = outcomes[timed.operation];
    if (!outcome.comparable) continue;
    if (timed.plain && outcome.last_to_arrive.time > timed.release) timed.release = outcome.last_to_arrive.time;
    if (waits_for_all(call.function) && outcome.last_to_arrive.rank != rank) continue;
    timed_calls.releasers[timed.operation].add({call.arrival, call.order(), rank, index, call.position == call.peer,
                                                alignment.error.upper, alignment.host_error.upper});
  }
  return all_plain;
}

}  // namespace

TimedCalls time_calls(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  constexpr double kSlowBytesPerNanosecond = 10;
  constexpr Nanos kLatency = 20 * kMicrosecond;
  TimedCalls timed_calls{ByRank<std::vector<TimedCall>>(layout.shard()), std::vector<Releasers>(outcomes.size())};
  std::vector<Index> unfinished;
  for (const Index rank : layout.shard().ranks()) {
    if (!list_arrivals(layout, outcomes, rank, alignment.ranks[rank], timed_calls)) unfinished.push_back(rank);
  }
  layout.agree(timed_calls.releasers, [](Releasers& into, Releasers& more) {
    for (const Releaser& releaser : more.all()) into.add(releaser);
  });
  std::vector<Releaser*> roots;
  for (Releasers& releasers : timed_calls.releasers) {
    const std::span all = releasers.all();
    if (all.size() > 1)
      std::ranges::sort(all, {}, [](const Releaser& r) { return std::tie(r.arrival, r.order, r.call); });
    const auto root = std::ranges::find_if(all, [](const Releaser& r) { return r.root; });
    roots.push_back(root != all.end() ? &*root : nullptr);
  }

  for (std::vector<TimedCall>& own : timed_calls.by_rank) {
    for (TimedCall& timed : own) {
      if (timed.plain && timed.release > timed.node.arrival)
        timed.releaser = &timed_calls.releasers[timed.operation].all().back();
    }
  }

  const std::vector<Nanos> downward = downward_times(layout, outcomes);
  const std::vector<Nanos> received = receipts(layout, outcomes);
  for (const Index rank : unfinished) {
    Lookahead<Call::kTimes | Call::kWork, TimedCall> ahead(timed_calls.by_rank, rank);
    for (TimedCall& timed : timed_calls.by_rank[rank]) {
      ahead.step();
      if (timed.plain) continue;
      const Call& call = *timed.call;
      const Index index = timed.operation;
      if (const std::span all = timed_calls.releasers[index].all(); !all.empty()) {
        Releaser* releaser = find_releaser(call, all, roots[index]);
        if (releaser->arrival > timed.release) timed.release = (timed.releaser = releaser)->arrival;
      }
      if (call.true_stop) continue;
      timed.finish = std::max(synchronises(call.function) ? outcomes[index].last_stop : call.leave, timed.release);
      timed.descent = downward[index];
      timed.hidden = kLatency + std::max(downward[index], to_nanos(as_real(call.bytes) / kSlowBytesPerNanosecond));
      // A receive cannot have finished before its data came.
      if (call.order() == outcomes[index].back.order) timed.finish = std::max(timed.finish, received[index]);
    }
  }
  return timed_calls;
}

}  // namespace nccl_skew
