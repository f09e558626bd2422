// Says how many collectives each stamped one stands for. docs/method/bursts.md has the method.
//
// The plugin's weights do for ordinary operations. A long wait is rare, and to scale one that a burst met by luck would
// make a costly fault of it. But every pause in a rank's calls is recorded, so such a wait stands for the pauses of its
// size.
#pragma once

#include <deque>
#include <map>

#include "model/report/report.h"
#include "model/source.h"
#include "parallel/layout.h"

namespace nccl_skew {

class Bursts {
 public:
  // It keeps references to all three.
  Bursts(const Shard& shard, const Options& options, const std::vector<RawTime>& origins);

  // Takes the pauses out of the telemetry.
  void take(const std::vector<BurstGap>& gaps, std::vector<Telemetry>& telemetry);
  // All workers call it together. The `last` segment also stands for what was called after it.
  void weigh(const Layout& layout, std::span<const Outcome> outcomes, bool last);
  // The gaps that the segments so far stand for; with `all`, the rest too.
  std::vector<BurstGap> take_gaps(bool all);

  // A moving window has left this time behind.
  void forget_before(Nanos time);

  void regroup();
  void hand_in();
  // The leader's: of the rank with the most, the pauses that no stamped wait stands for.
  UnseenPauses unseen() const { return handed_in_; }

 private:
  struct Pause : trace::Pause {
    bool in_burst = false;
  };
  // As a communicator's first member saw them.
  struct Witness {
    Index rank = 0;
    std::deque<Pause> pauses;
    UnseenPauses unseen;    // that are no longer kept
    std::uint64_t met = 0;  // a bit for each octave of sizes that a burst has met
  };
  struct Stall {
    Index operation;
    Nanos size;
  };

  UnseenPauses unseen_here() const;
  Nanos time_of(Index rank, RawTime time) const;
  void note(UnseenPauses& unseen, const Witness& witness, const Pause& pause) const;
  void stretch_over_tail(const Layout& layout, Nanos end) const;
  static std::vector<Stall> find_stalls(const Layout& layout, std::span<const Outcome> outcomes, Index communicator,
                                        Witness& witness);
  void weigh_stalls(Witness& witness, std::vector<Stall>& stalls, Nanos until, std::vector<float>& weights) const;

  const Shard& shard_;
  const Options& options_;
  const std::vector<RawTime>& origins_;
  std::map<Index, Witness> witnesses_;     // by communicator, for this shard's ranks
  std::multimap<Index, Index> witnessed_;  // communicators, by rank
  std::vector<BurstGap> gaps_;
  Nanos weighed_to_ = kMinTime;
  UnseenPauses handed_in_;
};

}  // namespace nccl_skew
