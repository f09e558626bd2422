// The collectives that some member left unstamped, between bursts. Nobody waits for those, and their other members'
// calls are dropped.
#pragma once

#include <map>
#include <utility>

#include "model/source.h"
#include "parallel/shard.h"

namespace nccl_skew {

class Gaps {
 public:
  Gaps(const Shard& shard, const std::vector<RawTime>& origins) : shard_(shard), origins_(origins) {}

  void take(const UnstampedCalls& calls);
  // All workers call it together. It brings each gap to its communicator's owner.
  void settle();

  // These two are the owner's. Each collective is taken out once.
  bool holds(Index communicator, Function function, std::uint64_t sequence) const;
  std::vector<BurstGap> take_new() { return std::exchange(new_, {}); }

 private:
  struct Run {
    Index communicator;
    Function function;
    std::uint64_t first;
    std::uint64_t end;
    Index rank;
    Stretch time;
  };
  using Ranges = std::map<std::uint64_t, std::uint64_t>;  // apart from each other, each from its first to its end
  static std::uint64_t add(Ranges& ranges, std::uint64_t first, std::uint64_t end);

  const Shard& shard_;
  const std::vector<RawTime>& origins_;
  std::vector<std::vector<Run>> outgoing_{shard_.workers().size()};
  std::map<std::pair<Index, Function>, Ranges> known_;
  std::vector<BurstGap> new_;
};

}  // namespace nccl_skew
