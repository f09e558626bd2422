// Calls in, segments of matched operations out. Every worker has one, and all must use theirs in step.
#pragma once

#include <deque>

#include "matcher.h"
#include "screen.h"
#include "segmenter.h"

namespace nccl_skew {

class Matching {
 public:
  // It keeps references to the shard and the origins.
  Matching(const Shard& shard, const std::vector<RawTime>& origins, Pacing pacing)
      : pacing_(pacing), matcher_(shard, origins), segmenter_(shard, pacing), screen_(shard.job()) {}

  Intake& intake() { return matcher_; }

  // All has been read up to `read_to`, or without it to the end. `sees` is of what came since the last time.
  void settle(std::optional<Nanos> read_to, const Capabilities& sees);
  // Nothing until more is settled.
  std::optional<Segment> next_segment();
  // Whether everything has been read, and has left in a segment. All workers call it together.
  bool is_over() const { return !read_to_ && segmenter_.is_empty(); }
  // Of this shard's communicators, since it was last asked.
  std::vector<BurstGap> take_gaps() { return matcher_.gaps().take_new(); }
  // Finds first operations, batches, holes, network messages and all-to-alls.
  void complete(Layout& layout);
  void regroup() { matcher_.regroup(); }
  // Keeps a finished segment's memory for the next one's calls.
  void recycle(Segment& segment) { matcher_.recycle(segment); }

 private:
  struct Period {
    Nanos until;
    Capabilities sees;
  };
  Capabilities held() const;

  const Pacing pacing_;
  Matcher matcher_;
  Segmenter segmenter_;
  Screen screen_;
  std::optional<Nanos> read_to_;
  std::deque<Period> periods_;  // those whose calls may not all have left in a segment
};

}  // namespace nccl_skew
