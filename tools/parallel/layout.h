// A shard's part of a segment, by rank, and the way to the other parts of its operations.
//
// Calls stay at their rank's home. What is to be known of a whole operation is reduced by each shard that has some of
// it, collected by its owner, and spread back.
#pragma once

#include "model/outcome.h"
#include "shard.h"

namespace nccl_skew {

struct Options;

struct CallRef {
  Call* call;
  std::uint64_t serial;
  Index operation;
};

// Asks for these lines of the calls of some references to calls.
[[gnu::always_inline]] inline void prefetch_calls(const auto& items, unsigned lines) {
  constexpr std::size_t kMost = 512;
  prefetch(items);
  for (std::size_t i = 0; i < std::min(items.size(), kMost); ++i) items[i].call->prefetch(lines);
}

// For a loop over one rank's references to calls. It fetches them, and each `step` asks for a little of the next
// ranks'.
template <unsigned kLines, class Item>
class Lookahead {
 public:
  Lookahead(const ByRank<std::vector<Item>>& lists, Index rank) {
    prefetch_calls(lists[rank], kLines);
    if (const auto* items = lists.after(rank, 1)) next_ = *items;
    if (const auto* items = lists.after(rank, 2)) later_ = *items;
  }

  [[gnu::always_inline]] void step() {
    if (kLines != 0 && place_ < next_.size()) next_[place_].call->prefetch(kLines, hint);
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
  constexpr std::size_t kRun = 256;  // calls; the processor follows a larger operation by itself
  for (Index index = 0, end = 0; index < operations.size();) {
    for (std::size_t asked = 0; end < operations.size() && asked < kRun; asked += operations[end++].calls.size()) {
      for (const Call& call : std::span(operations[end].calls).first(std::min(operations[end].calls.size(), kRun)))
        call.prefetch(kLines);
    }
    for (; index < end; ++index) each(index, operations[index]);
  }
}

class Layout {
 public:
  // All workers make one together. It is good until operations or calls are added or removed.
  Layout(const Shard& shard, Segment& segment);

  // Passes it to a worker that has the same part of the job.
  void move_to(const Shard& shard) { shard_ = &shard; }

  const Shard& shard() const { return *shard_; }
  const Job& job() const { return shard_->job(); }
  Workers& workers() const { return shard_->workers(); }
  Segment& segment() const { return *segment_; }
  const Capabilities& sees() const { return segment_->sees; }
  std::vector<Operation>& operations() const { return segment_->operations; }
  bool owns(const Operation& operation) const { return shard_->owns(operation.communicator); }

  // The operations' indices in the order of their turns.
  const std::vector<Index>& by_turn() const { return by_turn_; }
  // In the order of their serials.
  const std::vector<CallRef>& calls_of(Index rank) const { return refs_[rank]; }
  template <unsigned kLines>
  Lookahead<kLines, CallRef> look_ahead(Index rank) const {
    return {refs_, rank};
  }
  // Calls `each(process, calls)` for this shard's processes, with all their ranks' calls in that order.
  void for_each_process(const std::function<void(Index, std::span<const CallRef>)>& each) const;
  // The wires that end at this rank.
  std::span<Wire> wires_to(Index rank) const;

  // These three take a value for each operation. `merge(into, more)` must not care about order.
  template <class T, class Merge>
  void collect(std::vector<T>& values, Merge merge) const {
    pass(values, to_owners_, to_holders_, merge);
  }
  template <class T>
  void spread(std::vector<T>& values) const {
    pass(values, to_holders_, to_owners_, [](T& own, T& whole) { own = std::move(whole); });
  }
  template <class T, class Merge>
  void agree(std::vector<T>& values, Merge merge) const {
    collect(values, merge);
    spread(values);
  }

 private:
  using Routes = std::vector<std::vector<Index>>;  // by worker: the operations that it shares, in order

  template <class T, class Take>
  void pass(std::vector<T>& values, const Routes& out, const Routes& in, Take take) const {
    std::vector<std::vector<T>> parcels(out.size());
    for (std::size_t worker = 0; worker < out.size(); ++worker) {
      for (const Index operation : out[worker]) parcels[worker].push_back(values[operation]);
    }
    parcels = workers().exchange(std::move(parcels));
    for (std::size_t worker = 0; worker < in.size(); ++worker) {
      for (std::size_t i = 0; i < in[worker].size(); ++i) take(values[in[worker][i]], parcels[worker][i]);
    }
  }

  const Shard* shard_;
  Segment* segment_;
  ByRank<std::vector<CallRef>> refs_;
  std::vector<Index> by_turn_;
  Routes to_owners_;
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
