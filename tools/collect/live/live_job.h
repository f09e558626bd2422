// The analysis of one running job, for as long as its ranks and communicators stay the same.
#pragma once

#include "analysis/analysis.h"
#include "graph/network/network.h"
#include "outputs/metrics/metrics.h"
#include "parallel/shard.h"
#include "sources/stream/stream.h"

namespace nccl_skew::collect {

class LiveJob {
 public:
  // `feeds` are in the order of the job's streams, and must outlive it.
  LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const Options& options, Nanos window, JobTotals totals);

  // Analyses some of what has arrived, and says whether there was anything. A job that is too large to keep up with is
  // sampled: what is old is skimmed, so that findings stay prompt and memory flat.
  bool advance(Nanos now);
  // Analyses all the rest.
  void finish();
  JobView view(const std::string& id) const;

  const std::vector<Feed*>& feeds() const { return stream_.feeds(); }
  const JobTotals& totals() const { return totals_; }
  Nanos lag() const { return lag_; }

 private:
  struct Slice {
    Nanos end;
    std::uint64_t analysed;
    std::uint64_t all;  // with the calls that were skimmed before it
  };
  void count(const Segment& segment);
  bool stride_towards(Nanos target);
  void read_up_to(Nanos limit);

  const Job job_;
  const Nanos window_;

  Workers workers_;
  const Shard shard_{job_, workers_};
  Analysis analysis_;
  StreamReader stream_;
  std::optional<Nanos> position_;
  Nanos lag_ = 0;
  std::optional<Nanos> caught_up_;   // by the collector's clock
  double cost_ = 0;                  // of analysing, as a share of one core
  std::deque<Slice> slices_;         // of about the last window
  std::uint64_t skimmed_calls_ = 0;  // since the last segment that was analysed
  JobTotals totals_;
  LinkTable links_;
};

}  // namespace nccl_skew::collect
