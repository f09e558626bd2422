#include "layout.h"

#include <utility>

#include "model/report/report.h"
#include "util/key_index.h"
#include "util/lists.h"

namespace nccl_skew {

namespace {

// Most often no serial is missing, and each call's place is known.
void sort_refs(std::vector<CallRef>& refs, std::vector<CallRef>& spare) {
  if (refs.empty()) return;
  prefetch(refs);
  const auto serial = [](const CallRef& ref) { return ref.serial; };
  const std::uint64_t first = std::ranges::min(refs, {}, serial).serial;
  spare.assign(refs.size(), {});
  for (const CallRef& ref : refs) {
    const std::uint64_t place = ref.serial - first;
    if (place >= spare.size() || spare[place].call != nullptr) return void(std::ranges::stable_sort(refs, {}, serial));
    spare[place] = ref;
  }
  std::ranges::copy(spare, refs.begin());
}

std::vector<Index> order_by_turn(const std::vector<Operation>& operations) {
  std::vector<std::pair<Nanos, Index>> keyed;
  keyed.reserve(operations.size());
  for (Index index = 0; index < operations.size(); ++index) keyed.emplace_back(operations[index].seen, index);
  std::ranges::sort(keyed, [&](const auto& a, const auto& b) {
    return a.first != b.first
               ? a.first < b.first
               : std::pair(operations[a.second].turn(), a.second) < std::pair(operations[b.second].turn(), b.second);
  });
  return values_of(std::move(keyed));
}

}  // namespace

Layout::Layout(const Shard& shard, Segment& segment)
    : shard_(&shard),
      segment_(&segment),
      refs_(shard),
      by_turn_(order_by_turn(segment.operations)),
      to_owners_(workers().size()),
      to_holders_(workers().size()) {
  std::size_t calls = 0;
  for (const Operation& operation : segment.operations) calls += operation.calls.size();
  for (auto& own : refs_) own.reserve(calls / shard.ranks().size() + 4);

  KeyIndex shared;
  std::vector<Index> owned;
  std::vector<std::vector<std::uint64_t>> ids(workers().size());
  for_each_operation<Call::kTimes | Call::kWork>(segment.operations, [&](Index index, Operation& operation) {
    for (Call& call : operation.calls) {
      std::vector<CallRef>& own = refs_[call.rank];
      own.push_back({&call, call.serial, index});
      hint(own.data() + std::min(own.size() + 4, own.capacity()));
    }
    if (!owns(operation)) {
      to_owners_[shard.owner_of(operation.communicator)].push_back(index);
      ids[shard.owner_of(operation.communicator)].push_back(operation.id());
    } else if (shard.spans(operation.communicator) && shared.add(operation.id()).second) {
      owned.push_back(index);
    }
  });
  std::vector<CallRef> spare;
  for (auto& own : refs_) sort_refs(own, spare);
  ids = workers().exchange(std::move(ids));
  for (std::size_t worker = 0; worker < ids.size(); ++worker) {
    for (const std::uint64_t id : ids[worker]) to_holders_[worker].push_back(owned.at(shared.find(id)));
  }
}

void Layout::for_each_process(const std::function<void(Index, std::span<const CallRef>)>& each) const {
  const auto process_of = [&](Index rank) { return job().ranks[rank].process; };
  std::vector<Index> ranks = shard_->ranks();
  std::ranges::stable_sort(ranks, {}, process_of);
  std::vector<CallRef> own;
  for_each_run(ranks, process_of, [&](auto mates) {
    if (mates.size() == 1) return each(process_of(mates[0]), calls_of(mates[0]));
    own.clear();
    for (const Index rank : mates) append(own, calls_of(rank));
    std::ranges::stable_sort(own, {}, &CallRef::serial);
    each(process_of(mates[0]), own);
  });
}

std::span<Wire> Layout::wires_to(Index rank) const {
  std::vector<Wire>& wires = segment_->wires;
  return {std::ranges::lower_bound(wires, rank, {}, &Wire::to), std::ranges::upper_bound(wires, rank, {}, &Wire::to)};
}

Stretch span_of(const Layout& layout) {
  const auto& operations = layout.operations();
  return layout.workers().reduce(
      operations.empty() ? Stretch{kMaxTime, kMinTime}
                         : Stretch{operations[layout.by_turn().front()].seen, operations[layout.by_turn().back()].seen},
      std::mem_fn(&Stretch::with));
}

std::vector<Outcome> survey(const Layout& layout, const Options& options) {
  auto& operations = layout.operations();
  std::vector<Outcome> outcomes(operations.size());
  std::vector<char> has_wanted_rank(operations.size());
  for_each_operation<Call::kTimes | Call::kWork>(operations, [&](Index index, const Operation& operation) {
    outcomes[index].add(operation);
    has_wanted_rank[index] =
        std::ranges::any_of(operation.calls, [&](auto& v) { return options.wants_rank(v.rank); }) ? 1 : 0;
  });
  layout.collect(has_wanted_rank, [](char& into, char more) { into = std::max(into, more); });
  layout.collect(outcomes, std::mem_fn(&Outcome::merge));
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const Operation& operation = operations[i];
    Outcome& outcome = outcomes[i];
    const bool sound = !operation.mismatched && outcome.usable == operation.size;
    outcome.comparable = sound && operation.size >= 2;
    outcome.measured = sound && operation.whole;
    outcome.in_time = options.wants_time(outcome.first_usable ? outcome.first_usable.time : operation.seen);
    outcome.wanted = outcome.in_time && has_wanted_rank[i] != 0 && options.wants_communicator(operation.communicator);
  }
  layout.spread(outcomes);
  return outcomes;
}

void rearrange(Segment& segment, const std::vector<Index>& order) {
  std::vector<Index> places(segment.operations.size(), kNobody);
  std::vector<Operation> operations;
  operations.reserve(order.size());
  for (const Index index : order) {
    places[index] = static_cast<Index>(operations.size());
    operations.push_back(std::move(segment.operations[index]));
  }
  segment.operations = std::move(operations);
  for (Wire& wire : segment.wires) wire.operation = places[wire.operation];
  std::erase_if(segment.wires, [](const Wire& wire) { return wire.operation == kNobody; });
}

void group_by_communicator(Segment& segment) {
  const auto& operations = segment.operations;
  const std::vector<Index> by_turn = order_by_turn(operations);
  std::vector<Index> turns(by_turn.size());
  std::vector<std::uint64_t> keys;
  for (Index turn = 0; turn < by_turn.size(); ++turn) {
    turns[by_turn[turn]] = turn;
    keys.push_back(std::uint64_t{operations[by_turn[turn]].communicator} << 32 | turn);
  }
  std::ranges::stable_sort(segment.wires, {},
                           [&](const Wire& w) { return std::tuple(w.to, w.from, w.channel, turns[w.operation]); });
  std::ranges::sort(keys);
  rearrange(segment, to_vector(keys, [&](std::uint64_t key) { return by_turn[static_cast<Index>(key)]; }));
}

void assemble(const Layout& layout) {
  Workers& workers = layout.workers();
  Segment& segment = layout.segment();
  rearrange(segment, layout.by_turn());
  if (workers.size() > 1) {
    std::vector<std::pair<std::uint64_t, Wire>> wires;
    for (const Wire& wire : std::exchange(segment.wires, {}))
      wires.emplace_back(segment.operations[wire.operation].id(), wire);
    std::vector<Operation> parts = workers.to_leader(std::exchange(segment.operations, {}));
    std::ranges::stable_sort(parts, {}, &Operation::turn);
    KeyIndex index;
    for (Operation& part : parts) {
      const auto [place, fresh] = index.add(part.id());
      if (fresh) {
        segment.operations.push_back(std::move(part));
        continue;
      }
      append(segment.operations[place].calls, std::exchange(part.calls, {}));
    }
    for (auto& [id, wire] : workers.to_leader(std::move(wires))) {
      wire.operation = index.find(id);
      segment.wires.push_back(wire);
    }
  }
  for (Operation& operation : segment.operations) operation.sort_calls();
  std::ranges::stable_sort(segment.wires, {}, [](const Wire& w) { return std::tuple(w.operation, w.from, w.to); });
}

}  // namespace nccl_skew
