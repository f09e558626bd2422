// The one analysis: match, align, graph, measure, diagnose. It holds one segment at a time, so memory does not grow
// with the run.
#pragma once

#include <functional>
#include <memory>

#include "model/report/report.h"
#include "model/source.h"

namespace nccl_skew {

// Sees each segment once it is aligned and attributed.
using SegmentObserver = std::function<void(const Segment&, const Alignment&)>;

// One shard's analysis, for a caller that does the reading. It keeps references to the shard and the options.
class Analysis {
 public:
  // A `window` makes it live: segments are short, and a conclusion covers the last half to the whole of that time.
  Analysis(const Shard& shard, const Options& options, SegmentObserver observer = {},
           std::optional<Nanos> window = std::nullopt);
  ~Analysis();

  // Records go to these two, in step by each host's origin.
  Intake& intake();
  Evidence& evidence();
  const std::vector<RawTime>& origins() const;

  // Works through what is settled once all has been read up to `read_to`; without it, through everything.
  void digest(std::optional<Nanos> read_to, const Capabilities& sees);
  // Once all is digested, moves every shard's results to the leader.
  void hand_in();
  // A single worker may be asked at any time.
  Report conclude(const Losses& losses) const;

 private:
  class Stages;
  std::unique_ptr<Stages> stages_;
};

// It runs on all cores, and with the source's other processes. The observer is called from the calling thread of the
// first process, and only that process gets the report.
Report analyse(Source& source, const Options& options, const SegmentObserver& observer = {});

}  // namespace nccl_skew
