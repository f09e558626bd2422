// The earlier stages of one shard's analysis: match and align.
#pragma once

#include "align/align.h"
#include "match/match.h"
#include "measuring.h"
#include "relay.h"

namespace nccl_skew {

class Aligning {
 public:
  // With a `relay`, the later stages run on the thread that serves it. It keeps references to all three.
  Aligning(const Shard& shard, Pacing pacing, Measuring& measuring, Relay* relay = nullptr);

  // These five are as Analysis's.
  Intake& intake() { return matching_.intake(); }
  Evidence& evidence() { return evidence_; }
  const std::vector<RawTime>& origins() const { return aligner_.origins(); }
  void digest(std::optional<Nanos> read_to, const Capabilities& sees);
  void regroup() { matching_.regroup(); }

 private:
  void hand_on(std::function<void()> task, bool heavy = false);
  void process(Segment segment);

  const Shard& shard_;
  const Pacing pacing_;
  Measuring& measuring_;
  Relay* const relay_;
  Evidence evidence_;
  Aligner aligner_;
  Matching matching_;
  std::shared_ptr<AlignedSegment> relayed_;  // last
};

}  // namespace nccl_skew
