// The one analysis: match, align, graph, measure, diagnose. It holds a segment or two at a time, so memory does not
// grow with the run.
#pragma once

#include <functional>
#include <memory>

#include "model/report/report.h"
#include "model/source.h"

namespace nccl_skew {

class Layout;

// These see each segment once it is aligned and attributed: all of it, or on every worker that worker's part.
using SegmentObserver = std::function<void(const Segment&, const Alignment&)>;
using ShardObserver = std::function<void(const Layout&, const Alignment&)>;

// One shard's analysis, for a caller that does the reading. It keeps references to the shard and the options.
class Analysis {
 public:
  // A `window` makes it live: segments are short, and a conclusion covers the last half to the whole of that time.
  Analysis(const Shard& shard, const Options& options, ShardObserver observer = {},
           std::optional<Nanos> window = std::nullopt);
  ~Analysis();

  // Records go to these two, in step by each host's origin.
  Intake& intake();
  Evidence& evidence();
  const std::vector<RawTime>& origins() const;

  // Works through what is settled once all has been read up to `read_to`; without it, through everything.
  void digest(std::optional<Nanos> read_to, const Capabilities& sees);
  // Follows its shard's `regroup`.
  void regroup();
  // All workers call it together, at any time. Only the leader gets the report.
  Report conclude(const Losses& losses);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

// It runs on all cores, and with the source's other processes. The observer is called from the calling thread of the
// first process, and only that process gets the report.
Report analyse(Source& source, const Options& options, const SegmentObserver& observer = {});

}  // namespace nccl_skew
