// Puts a segment's stamps in job time, and says how well that could be done. docs/clocks.md has the model.
//
// Job time is the raw clock of the first host, from the job's start.
#pragma once

#include <optional>

#include "align/timer_map.h"
#include "model/alignment.h"
#include "model/segment.h"

namespace nccl_skew {

class Aligner {
 public:
  explicit Aligner(const Job& job);

  // Each host's raw time at the job's start. They improve with every segment.
  const std::vector<RawTime>& origins() const { return origins_; }

  // If a timer or an imported clock jumped during the segment, the operations from there on are moved to the result.
  std::optional<Segment> split_at_jump(Segment& segment, const Evidence& evidence) const;

  Alignment align(Segment& segment, const Evidence& evidence);

  // Drops evidence that no later segment needs.
  void forget(Evidence& evidence, Nanos before) const;

 private:
  class Pass;

  const Job& job_;
  std::vector<RawTime> origins_;
  std::vector<double> known_offsets_;  // of each host's clock at the last segment's end, for segments with no evidence
};

}  // namespace nccl_skew
