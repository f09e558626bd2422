// A shard's part of a segment, by rank, and the way to the other parts of its operations.
//
// Visits stay at their rank's home. What is to be known of a whole operation is reduced by each shard that has some of
// it, collected by its steward, and spread back.
#pragma once

#include "model/outcome.h"
#include "team/shard.h"

namespace nccl_skew {

struct Options;

struct Seat {
  Visit* visit;
  std::uint64_t serial;
  Index operation;
};

// Asks for these lines of the visits of some seats or stays.
[[gnu::always_inline]] inline void prefetch_visits(const auto& items, unsigned lines) {
  constexpr std::size_t kMost = 512;
  prefetch(items);
  for (std::size_t i = 0; i < std::min(items.size(), kMost); ++i) items[i].visit->prefetch(lines);
}

// For a loop over one rank's seats or stays. It fetches them, and each `step` asks for a little of the next ranks'.
template <unsigned kLines, class Item>
class Lookahead {
 public:
  Lookahead(const ByRank<std::vector<Item>>& lists, Index rank) {
    prefetch_visits(lists[rank], kLines);
    if (const auto* items = lists.after(rank, 1)) next_ = *items;
    if (const auto* items = lists.after(rank, 2)) later_ = *items;
  }

  [[gnu::always_inline]] void step() {
    if (kLines != 0 && place_ < next_.size()) next_[place_].visit->prefetch(kLines, hint);
    for (std::size_t offset = 0; offset < sizeof(Item) && place_ < later_.size(); offset += kCacheLine)
      hint(reinterpret_cast<const char*>(&later_[place_]) + offset);
    ++place_;
  }

 private:
  std::span<const Item> next_;
  std::span<const Item> later_;
  std::size_t place_ = 0;
};

// Calls `each(index, operation)` in order, having asked for these lines of a run of them at a time.
template <unsigned kLines>
void for_each_operation(std::vector<Operation>& operations, auto each) {
  constexpr std::size_t kRun = 256;  // visits; the processor follows a larger operation by itself
  for (Index index = 0, end = 0; index < operations.size();) {
    for (std::size_t asked = 0; end < operations.size() && asked < kRun; asked += operations[end++].visits.size()) {
      for (const Visit& visit : std::span(operations[end].visits).first(std::min(operations[end].visits.size(), kRun)))
        visit.prefetch(kLines);
    }
    for (; index < end; ++index) each(index, operations[index]);
  }
}

class Layout {
 public:
  // The whole team makes one together. It is good until operations or visits are added or removed.
  Layout(const Shard& shard, Segment& segment);

  const Shard& shard() const { return *shard_; }
  const Job& job() const { return shard_->job(); }
  Team& team() const { return shard_->team(); }
  Segment& segment() const { return *segment_; }
  std::vector<Operation>& operations() const { return segment_->operations; }
  bool stewards(const Operation& operation) const { return shard_->stewards(operation.communicator); }

  // The operations' indices in the order of their turns.
  const std::vector<Index>& by_turn() const { return by_turn_; }
  // In the order of their serials.
  const std::vector<Seat>& seats(Index rank) const { return seats_[rank]; }
  template <unsigned kLines>
  Lookahead<kLines, Seat> look_ahead(Index rank) const {
    return {seats_, rank};
  }
  // Calls `each(process, seats)` for this shard's processes, with all their ranks' seats in that order.
  void for_each_process(const std::function<void(Index, std::span<const Seat>)>& each) const;
  // The wires that end at this rank.
  std::span<Wire> wires_to(Index rank) const;

  // These three take a value for each operation. `merge(into, more)` must not care about order.
  template <class T, class Merge>
  void collect(std::vector<T>& values, Merge merge) const {
    pass(values, to_stewards_, to_holders_, merge);
  }
  template <class T>
  void spread(std::vector<T>& values) const {
    pass(values, to_holders_, to_stewards_, [](T& own, T& whole) { own = std::move(whole); });
  }
  template <class T, class Merge>
  void agree(std::vector<T>& values, Merge merge) const {
    collect(values, merge);
    spread(values);
  }

 private:
  using Routes = std::vector<std::vector<Index>>;  // by member: the operations that it shares, in order

  template <class T, class Take>
  void pass(std::vector<T>& values, const Routes& out, const Routes& in, Take take) const {
    std::vector<std::vector<T>> parcels(out.size());
    for (std::size_t member = 0; member < out.size(); ++member) {
      for (const Index operation : out[member]) parcels[member].push_back(values[operation]);
    }
    parcels = team().exchange(std::move(parcels));
    for (std::size_t member = 0; member < in.size(); ++member) {
      for (std::size_t i = 0; i < in[member].size(); ++i) take(values[in[member][i]], parcels[member][i]);
    }
  }

  const Shard* shard_;
  Segment* segment_;
  ByRank<std::vector<Seat>> seats_;
  std::vector<Index> by_turn_;
  Routes to_stewards_;
  Routes to_holders_;
};

// When its first and last operations were seen. It ends before it begins if no shard has any.
Stretch span_of(const Layout& layout);

// Each operation's outcome.
std::vector<Outcome> survey(const Layout& layout, const Options& options);

// Puts the operations at these indices in this order, and drops the others with their wires.
void rearrange(Segment& segment, const std::vector<Index>& order);

// Brings operations and wires into a shard's order.
void group_by_communicator(Segment& segment);

// Moves all of a segment to the leader, in an observer's order.
void assemble(const Layout& layout);

}  // namespace nccl_skew
