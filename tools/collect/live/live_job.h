// The analysis of one running job, for as long as its ranks stay the same.
#pragma once

#include "live_shard.h"

namespace nccl_skew::collect {

struct LiveSettings {
  Options options;
  Nanos window = 60 * kSecond;
  std::size_t threads = 1;            // at most
  std::size_t ranks_per_thread = 64;  // at least
};

class Backlog {
 public:
  // `now` is by the collector's clock, `lag` what its last turn left undone, and `cost` the share of a core that it
  // takes.
  bool calls_for_skimming(Nanos now, Nanos lag, double cost);

 private:
  std::optional<Nanos> caught_up_;
};

class LiveJob {
 public:
  // `feeds` are in the order of the job's streams. They and the settings must outlive it.
  LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const LiveSettings& settings, JobTotals totals);

  // Takes in the job's new communicators. False if more than those has changed.
  bool regroup(const RecordedJob& newer);
  // Analyses some of what has arrived, and says whether there was anything. A job that is too large to keep up with is
  // sampled: what is old is skimmed, so that findings stay prompt and memory flat.
  bool advance(Nanos now);
  // Analyses all the rest.
  void finish();
  JobView view(const std::string& id);

  const std::vector<Feed*>& feeds() const { return feeds_; }
  const JobTotals& totals() const { return totals_; }
  Nanos lag() const { return lag_; }

 private:
  struct Slice {
    Nanos end;
    std::uint64_t analysed;
    std::uint64_t all;  // with the calls that were skimmed before it
  };
  void on_shards(const std::function<void(LiveShard&)>& work);
  void count();
  Arrived arrived(Nanos now) const;
  bool stride_towards(Nanos target, Nanos oldest);
  void analyse_up_to(std::optional<Nanos> time);

  RecordedJob recorded_;
  const std::vector<Feed*> feeds_;
  const Nanos window_;
  WorkerPool pool_;
  std::vector<std::unique_ptr<LiveShard>> shards_;

  std::optional<Nanos> position_;
  Stretch skimmed_;
  Nanos lag_ = 0;
  Backlog backlog_;
  double cost_ = 0;                  // of analysing, as a share of each worker's core
  std::deque<Slice> slices_;         // of about the last window
  std::uint64_t skimmed_calls_ = 0;  // since the last segment that was analysed
  JobTotals totals_;
};

}  // namespace nccl_skew::collect
