// Deals matched operations out in segments. Every shard cuts at the same time.
#pragma once

#include <optional>
#include <unordered_set>

#include "team/layout.h"

namespace nccl_skew {

struct Pacing {
  Nanos horizon;    // an operation is given up as incomplete when a member's record is this much behind the others'
  Nanos write_lag;  // a record may be read this long after its operation ended
  bool prompt;      // segments go as soon as they can be aligned at all
};
inline constexpr Pacing kAfterwards{120 * kSecond, 3 * kSecond, false};
// A live reader goes by heartbeats, which vouch for all that ended before them.
inline constexpr Pacing kLive{10 * kSecond, 100 * kMillisecond, true};

class Dealer {
 public:
  Dealer(const Shard& shard, Pacing pacing) : shard_(shard), team_(shard.team()), pacing_(pacing) {}

  // The flags are the matcher's.
  void add(std::vector<Operation> operations, bool batched, bool overlapped);
  // The next segment, if enough has been read: up to `read_to`, or without it, everything. `steps` is how many network
  // steps this shard holds, which take memory too.
  std::optional<Segment> next_segment(std::optional<Nanos> read_to, std::size_t steps);
  void mark_firsts(const Layout& layout);

 private:
  struct Cut {
    Nanos time;
    bool crowded = false;
  };
  std::optional<Cut> choose_cut(std::optional<Nanos> read_to, std::size_t steps) const;
  bool holds_whole_steps(Nanos time) const;
  void note_regulars(const Segment& segment);
  std::size_t count_before(Nanos time) const;
  Nanos last_before(Nanos time) const;
  Nanos find_lull(Nanos cut) const;
  std::size_t extend_over_batches(Nanos cut);

  const Shard& shard_;
  Team& team_;
  const Pacing pacing_;
  std::vector<Operation> waiting_;  // by turn
  bool batched_ = false;
  bool overlapped_ = false;
  std::optional<std::vector<Index>> regulars_;  // communicators between hosts that reduced much in the last segment
  std::unordered_set<std::uint64_t> kinds_seen_;
};

}  // namespace nccl_skew
