#include "team/layout.h"

#include <utility>

#include "model/key_index.h"
#include "model/report.h"

namespace nccl_skew {

Layout::Layout(const Shard& shard, Segment& segment)
    : shard_(&shard), segment_(&segment), seats_(shard), to_stewards_(team().size()), to_holders_(team().size()) {
  std::size_t visits = 0;
  for (const Operation& operation : segment.operations) visits += operation.visits.size();
  for (auto& own : seats_) own.reserve(visits / shard.ranks().size() + 4);

  KeyIndex shared;
  std::vector<Index> stewarded;
  std::vector<std::vector<std::uint64_t>> ids(team().size());
  for (Index index = 0; index < segment.operations.size(); ++index) {
    Operation& operation = segment.operations[index];
    for (Visit& visit : operation.visits) seats_[visit.rank].push_back({&visit, index});
    if (!stewards(operation)) {
      to_stewards_[shard.steward_of(operation.communicator)].push_back(index);
      ids[shard.steward_of(operation.communicator)].push_back(operation.id());
    } else if (shard.spans(operation.communicator) && shared.add(operation.id()).second) {
      stewarded.push_back(index);
    }
  }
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
  for (std::size_t next = 0; next < ranks.size(); own.clear()) {
    const Index process = process_of(ranks[next]);
    for (; next < ranks.size() && process_of(ranks[next]) == process; ++next)
      own.insert(own.end(), seats(ranks[next]).begin(), seats(ranks[next]).end());
    const auto serial = [](const Seat& seat) { return seat.visit->serial; };
    if (!std::ranges::is_sorted(own, {}, serial)) std::ranges::stable_sort(own, {}, serial);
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
      operations.empty() ? Stretch{kMaxTime, kMinTime} : Stretch{operations.front().seen, operations.back().seen},
      [](Stretch a, Stretch b) {
        return Stretch{std::min(a.begin, b.begin), std::max(a.end, b.end)};
      });
}

std::vector<Outcome> collect_outcomes(const Layout& layout) {
  std::vector<Outcome> outcomes(layout.operations().size());
  for (std::size_t i = 0; i < outcomes.size(); ++i) outcomes[i].add(layout.operations()[i]);
  layout.collect(outcomes, std::mem_fn(&Outcome::merge));
  return outcomes;
}

std::vector<Outcome> survey(const Layout& layout, const Options& options) {
  const auto& operations = layout.operations();
  std::vector<char> has_wanted_rank;
  for (const Operation& operation : operations) {
    has_wanted_rank.push_back(
        std::ranges::any_of(operation.visits, [&](auto& v) { return options.wants_rank(v.rank); }));
  }
  layout.collect(has_wanted_rank, [](char& into, char more) { into = std::max(into, more); });
  std::vector<Outcome> outcomes = collect_outcomes(layout);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const Operation& operation = operations[i];
    Outcome& outcome = outcomes[i];
    const bool sound = !operation.mismatched && outcome.usable == operation.size;
    outcome.comparable = sound && operation.size >= 2;
    outcome.measured = sound && operation.whole;
    outcome.wanted = has_wanted_rank[i] != 0 && options.wants_communicator(operation.communicator) &&
                     options.wants_time(outcome.first_usable ? outcome.first_usable.time : operation.seen);
  }
  layout.spread(outcomes);
  return outcomes;
}

void assemble(Team& team, Segment& segment) {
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
    for (Operation& operation : segment.operations) operation.sort_visits();
    for (auto& [id, wire] : team.to_leader(std::move(wires))) {
      wire.operation = index.find(id);
      segment.wires.push_back(wire);
    }
  }
  std::ranges::stable_sort(segment.wires, {}, [](const Wire& w) { return std::tuple(w.operation, w.from, w.to); });
}

}  // namespace nccl_skew
