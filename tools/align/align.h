// Puts a segment's stamps in job time, and says how well that could be done. docs/method/clocks.md has the model.
//
// Job time is the raw clock of the first host, from the job's start.
#pragma once

#include <variant>

#include "model/alignment.h"
#include "parallel/layout.h"

namespace nccl_skew {

class Aligner {
 public:
  explicit Aligner(const Shard& shard);

  // Each host's raw time at the job's start. They improve with every segment.
  const std::vector<RawTime>& origins() const { return origins_; }

  // If it `may_split`, and a timer or an unsampled clock jumped during the segment, nothing is aligned. The operations
  // from the jump on are then taken out and returned.
  std::variant<Alignment, Segment> align(const Layout& layout, Evidence& evidence, bool may_split);

  // Drops evidence that no later segment needs.
  void forget(Evidence& evidence, Nanos before, bool crowded = false) const;

 private:
  const Shard& shard_;
  const Job& job_;
  std::vector<RawTime> origins_;
  std::vector<double> known_offsets_;  // of each host's clock at the last segment's end, for segments with no evidence
};

}  // namespace nccl_skew
