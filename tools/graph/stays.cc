#include "graph/stays.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

bool waits_for_all(Function function) { return function == Function::kAllToAll || synchronises(function); }

// Whether `waiter` cannot finish without `other`. Other waits are possible, since buffers fill.
bool must_wait(Function function, const Visit& waiter, const Releaser& other) {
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

// A stay is released by the latest arrival that it needs, or that came before it left.
Releaser* find_releaser(const Visit& visit, std::span<Releaser> all, Releaser* root) {
  const Function function = is_message(visit.function) ? Function::kSendRecv : visit.function;
  if (must_wait(function, visit, all.back())) return &all.back();
  Releaser* latest = &std::ranges::upper_bound(all, std::max(visit.leave, visit.arrival), {}, &Releaser::arrival)[-1];
  return root != nullptr && root > latest && must_wait(function, visit, *root) ? root : latest;
}

// In a tree the root stops when the upward half is done, and the way down takes about as long. The way up is short
// when a rank near the root comes last, so it is taken from the slower operations of each kind.
std::vector<Nanos> downward_times(const Layout& layout, std::span<const Outcome> outcomes) {
  const auto& operations = layout.operations();
  const auto kind_of = [&](std::size_t i) {
    return hash_of(operations[i].communicator, outcomes[i].front_work.signature);
  };
  KeyIndex kinds;
  std::vector<std::vector<Nanos>> upward;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    if (!outcome.measured || outcome.front.true_stop || !synchronises(operations[i].function) ||
        !layout.stewards(operations[i]))
      continue;
    const auto [kind, fresh] = kinds.add(kind_of(i));
    (fresh ? upward.emplace_back() : upward[kind]).push_back(outcome.transfer());
  }
  for (std::vector<Nanos>& all : upward) all = {std::max<Nanos>(quantile(all, 0.9), 0)};
  std::vector<Nanos> times(operations.size());
  for (std::size_t i = 0; i < operations.size(); ++i) {
    if (const Index kind = outcomes[i].early_stops ? kinds.find(kind_of(i)) : kNobody; kind != kNobody)
      times[i] = upward[kind].front();
  }
  layout.spread(times);
  return times;
}

// When each send's data had all come, as far as sampled messages show.
std::vector<Nanos> receipts(const Layout& layout, std::span<const Outcome> outcomes) {
  std::vector<Nanos> times(outcomes.size(), kMinTime);
  if (std::ranges::count(layout.operations(), Function::kSendRecv, &Operation::function) == 0) return times;
  for (const Wire& wire : layout.segment().wires) {
    if (layout.operations()[wire.operation].function == Function::kSendRecv &&
        wire.to == outcomes[wire.operation].back.rank)
      times[wire.operation] = std::max(times[wire.operation], wire.end);
  }
  return times;
}

// A plain stay gets its release here. False if the rank has others.
bool list_arrivals(const Layout& layout, std::span<const Outcome> outcomes, Index rank, const RankAlignment& alignment,
                   Stays& stays) {
  constexpr std::size_t kAhead = 6;
  std::vector<Stay>& own = stays.by_rank[rank];
  own.reserve(layout.seats(rank).size() + kAhead);
  bool all_plain = true;
  auto ahead = layout.look_ahead<Visit::kTimes>(rank);
  for (const auto& [visit, serial, operation] : layout.seats(rank)) {
    ahead.step();
    if (!visit->usable()) {
      visit->release = visit->arrival;
      continue;
    }
    hint(own.data() + own.size() + kAhead);
    hint(reinterpret_cast<const char*>(own.data() + own.size() + kAhead) + kCacheLine);
    const bool plain = visit->true_stop && waits_for_all(visit->function);
    all_plain = all_plain && plain;
    own.push_back({.visit = visit,
                   .operation = operation,
                   .plain = plain,
                   .release = visit->arrival,
                   .finish = visit->leave,
                   .node = {.arrival = visit->arrival}});
  }
  for (Index index = 0; index < own.size(); ++index) {
    Stay& stay = own[index];
    const Visit& visit = *stay.visit;
    const Outcome& outcome = outcomes[stay.operation];
    if (!outcome.comparable) continue;
    if (stay.plain && outcome.last_to_arrive.time > stay.release) stay.release = outcome.last_to_arrive.time;
    if (waits_for_all(visit.function) && outcome.last_to_arrive.rank != rank) continue;
    stays.releasers[stay.operation].add({visit.arrival, visit.order(), rank, index, visit.position == visit.peer,
                                         alignment.error.upper, alignment.host_error.upper});
  }
  return all_plain;
}

}  // namespace

Stays list_stays(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  constexpr double kSlowBytesPerNanosecond = 10;
  constexpr Nanos kLatency = 20 * kMicrosecond;
  Stays stays{ByRank<std::vector<Stay>>(layout.shard()), std::vector<Releasers>(outcomes.size())};
  std::vector<Index> unfinished;
  for (const Index rank : layout.shard().ranks()) {
    if (!list_arrivals(layout, outcomes, rank, alignment.ranks[rank], stays)) unfinished.push_back(rank);
  }
  layout.agree(stays.releasers, [](Releasers& into, Releasers& more) {
    for (const Releaser& releaser : more.all()) into.add(releaser);
  });
  std::vector<Releaser*> roots;
  for (Releasers& releasers : stays.releasers) {
    const std::span all = releasers.all();
    if (all.size() > 1)
      std::ranges::sort(all, {}, [](const Releaser& r) { return std::tie(r.arrival, r.order, r.stay); });
    const auto root = std::ranges::find_if(all, [](const Releaser& r) { return r.root; });
    roots.push_back(root != all.end() ? &*root : nullptr);
  }

  for (std::vector<Stay>& own : stays.by_rank) {
    for (Stay& stay : own) {
      if (stay.plain && stay.release > stay.node.arrival) stay.releaser = &stays.releasers[stay.operation].all().back();
    }
  }

  const std::vector<Nanos> downward = downward_times(layout, outcomes);
  const std::vector<Nanos> received = receipts(layout, outcomes);
  for (const Index rank : unfinished) {
    Lookahead<Visit::kTimes | Visit::kWork, Stay> ahead(stays.by_rank, rank);
    for (Stay& stay : stays.by_rank[rank]) {
      ahead.step();
      if (stay.plain) continue;
      const Visit& visit = *stay.visit;
      const Index index = stay.operation;
      if (const std::span all = stays.releasers[index].all(); !all.empty()) {
        Releaser* releaser = find_releaser(visit, all, roots[index]);
        if (releaser->arrival > stay.release) stay.release = (stay.releaser = releaser)->arrival;
      }
      if (visit.true_stop) continue;
      stay.finish = std::max(synchronises(visit.function) ? outcomes[index].last_stop : visit.leave, stay.release);
      stay.descent = downward[index];
      stay.hidden = kLatency + std::max(downward[index], to_nanos(as_real(visit.bytes) / kSlowBytesPerNanosecond));
      // A receive cannot have finished before its data came.
      if (visit.order() == outcomes[index].back.order) stay.finish = std::max(stay.finish, received[index]);
    }
  }
  return stays;
}

}  // namespace nccl_skew
