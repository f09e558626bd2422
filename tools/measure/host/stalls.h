// Where each rank's own work ran long, and what its host was doing when it launched late.
//
// A late launch is judged by the time since the rank's previous one, less what other members of the same operation
// spent on the same things before theirs.
#pragma once

#include "graph/work/work.h"
#include "timelines.h"

namespace nccl_skew {

// One rank's excesses of one octave of sizes. A finding is told by those of its own size, and not by the noise.
struct StallSums {
  struct Worst {
    Nanos size = 0;
    Nanos time = 0;
    std::int64_t step = -1;  // as marked
    std::string phase;
  };
  Worst worst;
  std::vector<std::pair<Index, Nanos>> groups;  // the excess before each one's operations
  // Of the late launches.
  std::uint64_t launches = 0;
  Total late = 0;
  Total watched = 0;  // the part of `late` in which the threads were
  HostTime extra;

  void add_to_group(Index group, Nanos excess);
  void merge(const StallSums& more);
};

class Stalls {
 public:
  Stalls(const Shard& shard, const Timelines& timelines) : shard_(shard), timelines_(timelines), launched_(shard) {}

  void add(const Layout& layout, Graph& graph, const Workload& workload);
  void hand_in() { shard_.workers().hand_in(sums_); }

  // The leader's.
  StallSums around(const std::vector<Index>& ranks, Nanos size) const;

 private:
  // A kernel's launch, and the time before it.
  struct Launch {
    Index rank;
    const TimedCall* timed;
    RawTime since;
    Nanos excess;
    bool late;
  };
  void for_each_launch(Graph& graph, const Workload& workload, auto each) const;
  std::vector<std::vector<HostTime>> gather_peers(const Layout& layout, Graph& graph, const Workload& workload) const;
  void count(const Launch& launch, const std::vector<HostTime>& peers, std::map<int, StallSums>& sums) const;

  const Shard& shard_;
  const Timelines& timelines_;
  ByRank<RawTime> launched_;                        // last, in the previous segment
  std::map<Index, std::map<int, StallSums>> sums_;  // by rank and octave
};

}  // namespace nccl_skew
