#include "team/layout.h"

#include <utility>

#include "model/key_index.h"
#include "model/report.h"

namespace nccl_skew {

namespace {

// Most often no serial is missing, and each seat's place is known.
void sort_seats(std::vector<Seat>& seats, std::vector<Seat>& spare) {
  if (seats.empty()) return;
  prefetch(seats);
  const auto serial = [](const Seat& seat) { return seat.serial; };
  const std::uint64_t first = std::ranges::min(seats, {}, serial).serial;
  spare.assign(seats.size(), {});
  for (const Seat& seat : seats) {
    const std::uint64_t place = seat.serial - first;
    if (place >= spare.size() || spare[place].visit != nullptr)
      return void(std::ranges::stable_sort(seats, {}, serial));
    spare[place] = seat;
  }
  std::ranges::copy(spare, seats.begin());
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
  std::vector<Index> order;
  order.reserve(keyed.size());
  for (const auto& [seen, index] : keyed) order.push_back(index);
  return order;
}

}  // namespace

Layout::Layout(const Shard& shard, Segment& segment)
    : shard_(&shard),
      segment_(&segment),
      seats_(shard),
      by_turn_(order_by_turn(segment.operations)),
      to_stewards_(team().size()),
      to_holders_(team().size()) {
  std::size_t visits = 0;
  for (const Operation& operation : segment.operations) visits += operation.visits.size();
  for (auto& own : seats_) own.reserve(visits / shard.ranks().size() + 4);

  KeyIndex shared;
  std::vector<Index> stewarded;
  std::vector<std::vector<std::uint64_t>> ids(team().size());
  for_each_operation<Visit::kTimes | Visit::kWork>(segment.operations, [&](Index index, Operation& operation) {
    for (Visit& visit : operation.visits) {
      std::vector<Seat>& own = seats_[visit.rank];
      own.push_back({&visit, visit.serial, index});
      hint(own.data() + std::min(own.size() + 4, own.capacity()));
    }
    if (!stewards(operation)) {
      to_stewards_[shard.steward_of(operation.communicator)].push_back(index);
      ids[shard.steward_of(operation.communicator)].push_back(operation.id());
    } else if (shard.spans(operation.communicator) && shared.add(operation.id()).second) {
      stewarded.push_back(index);
    }
  });
  std::vector<Seat> spare;
  for (auto& own : seats_) sort_seats(own, spare);
  ids = team().exchange(std::move(ids));
  for (std::size_t member = 0; member < ids.size(); ++member) {
    for (const std::uint64_t id : ids[member]) to_holders_[member].push_back(stewarded.at(shared.find(id)));
  }
}

void Layout::for_each_process(const std::function<void(Index, std::span<const Seat>)>& each) const {
  const auto process_of = [&](Index rank) { return job().ranks[rank].process; };
  std::vector<Index> ranks = shard_->ranks();
  std::ranges::stable_sort(ranks, {}, process_of);
  std::vector<Seat> own;
  for (std::size_t begin = 0, end = 0; begin < ranks.size(); begin = end) {
    const Index process = process_of(ranks[begin]);
    while (end < ranks.size() && process_of(ranks[end]) == process) ++end;
    if (end - begin == 1) {
      each(process, seats(ranks[begin]));
      continue;
    }
    own.clear();
    for (std::size_t i = begin; i < end; ++i) std::ranges::copy(seats(ranks[i]), std::back_inserter(own));
    std::ranges::stable_sort(own, {}, [](const Seat& seat) { return seat.serial; });
    each(process, own);
  }
}

std::span<Wire> Layout::wires_to(Index rank) const {
  const auto found = std::ranges::equal_range(segment_->wires, rank, {}, &Wire::to);
  return {found.begin(), found.end()};
}

Stretch span_of(const Layout& layout) {
  const auto& operations = layout.operations();
  return layout.team().reduce(
      operations.empty() ? Stretch{kMaxTime, kMinTime}
                         : Stretch{operations[layout.by_turn().front()].seen, operations[layout.by_turn().back()].seen},
      [](Stretch a, Stretch b) {
        return Stretch{std::min(a.begin, b.begin), std::max(a.end, b.end)};
      });
}

std::vector<Outcome> survey(const Layout& layout, const Options& options) {
  auto& operations = layout.operations();
  std::vector<Outcome> outcomes(operations.size());
  std::vector<char> has_wanted_rank(operations.size());
  for_each_operation<Visit::kTimes | Visit::kWork>(operations, [&](Index index, const Operation& operation) {
    outcomes[index].add(operation);
    has_wanted_rank[index] =
        std::ranges::any_of(operation.visits, [&](auto& v) { return options.wants_rank(v.rank); }) ? 1 : 0;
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
  std::vector<Index> order;
  for (const std::uint64_t key : keys) order.push_back(by_turn[static_cast<Index>(key)]);
  rearrange(segment, order);
}

void assemble(const Layout& layout) {
  Team& team = layout.team();
  Segment& segment = layout.segment();
  rearrange(segment, layout.by_turn());
  if (team.size() > 1) {
    std::vector<std::pair<std::uint64_t, Wire>> wires;
    for (const Wire& wire : std::exchange(segment.wires, {}))
      wires.emplace_back(segment.operations[wire.operation].id(), wire);
    std::vector<Operation> parts = team.to_leader(std::exchange(segment.operations, {}));
    std::ranges::stable_sort(parts, {}, &Operation::turn);
    KeyIndex index;
    for (Operation& part : parts) {
      const auto [place, fresh] = index.add(part.id());
      if (fresh) {
        segment.operations.push_back(std::move(part));
        continue;
      }
      std::ranges::copy(std::exchange(part.visits, {}), std::back_inserter(segment.operations[place].visits));
    }
    for (auto& [id, wire] : team.to_leader(std::move(wires))) {
      wire.operation = index.find(id);
      segment.wires.push_back(wire);
    }
  }
  for (Operation& operation : segment.operations) operation.sort_visits();
  std::ranges::stable_sort(segment.wires, {}, [](const Wire& w) { return std::tuple(w.operation, w.from, w.to); });
}

}  // namespace nccl_skew
