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
  Index operation;
};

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

  // In the order of the operations.
  const std::vector<Seat>& seats(Index rank) const { return seats_[rank]; }
  // Calls `each(process, seats)` for this shard's processes, with the seats in the order of their serials.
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
  Routes to_stewards_;
  Routes to_holders_;
};

// When its first and last operations were seen. It ends before it begins if no shard has any.
Stretch span_of(const Layout& layout);

// Each operation's outcome, without the conclusions. Only its steward's is whole.
std::vector<Outcome> collect_outcomes(const Layout& layout);
// With them, and whole in every shard.
std::vector<Outcome> survey(const Layout& layout, const Options& options);

// Moves all of a segment to the leader, with its wires in the order of their operations.
void assemble(Team& team, Segment& segment);

}  // namespace nccl_skew
