// Cuts the matched operations into segments. Every shard cuts at the same time.
#pragma once

#include <optional>
#include <unordered_set>

#include "pacing.h"
#include "parallel/layout.h"

namespace nccl_skew {

class Segmenter {
 public:
  Segmenter(const Shard& shard, Pacing pacing) : shard_(shard), workers_(shard.workers()), pacing_(pacing) {}

  // The flags are the matcher's.
  void add(std::vector<Operation> operations, bool batched, bool overlapped);
  // The next segment, if enough has been read: up to `read_to`, or without it, everything. `steps` is how many network
  // steps this shard holds, which take memory too.
  std::optional<Segment> next_segment(std::optional<Nanos> read_to, std::size_t steps);
  bool is_empty() const { return !workers_.any(!waiting_.empty()); }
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
  Workers& workers_;
  const Pacing pacing_;
  std::vector<Operation> waiting_;  // by turn
  bool batched_ = false;
  bool overlapped_ = false;
  std::optional<std::vector<Index>> regulars_;  // communicators between hosts that reduced much in the last segment
  std::unordered_set<std::uint64_t> kinds_seen_;
};

}  // namespace nccl_skew
