// The analysis of one running job, for as long as its ranks and communicators stay the same.
#pragma once

#include "analysis.h"
#include "collect/feed.h"
#include "collect/overview.h"
#include "graph/excess/link_table.h"
#include "read/record_reader.h"
#include "team/shard.h"

namespace nccl_skew::collect {

class LiveJob : private Intake {
 public:
  // A process that has been silent for this long no longer holds the others back.
  static constexpr Nanos kPatience = 2 * kSecond;

  // `feeds` are in the order of the job's streams, and must outlive it.
  LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const Options& options, Nanos window, JobTotals totals);

  // Analyses some of what has arrived, and says whether there was anything. A job that is too large to keep up with is
  // sampled: what is old is skimmed, so that findings stay prompt and memory flat.
  bool advance(Nanos now);
  // Analyses all the rest.
  void finish();
  JobView view(const std::string& id) const;

  const std::vector<Feed*>& feeds() const { return feeds_; }
  const JobTotals& totals() const { return totals_; }
  Nanos lag() const { return lag_; }

 private:
  struct Slice {
    Nanos end;
    std::uint64_t analysed;
    std::uint64_t all;  // with the visits that were skimmed before it
  };
  void take(const Visit& visit) override;
  void take(Index process, const trace::Transfer& transfer) override;
  void count(const Segment& segment);
  bool is_skimmed(Index host, RawTime time) const;
  std::optional<Nanos> readable_to(Nanos now) const;
  bool stride_towards(Nanos target);
  void read(Index process, const std::string& chunk);
  void read_up_to(Nanos limit);
  Nanos job_time(Index process, RawTime time) const;

  const Job job_;
  const Nanos window_;
  const std::vector<Feed*> feeds_;
  Team team_;
  const Shard shard_{job_, team_};
  RecordReader reader_;
  Analysis analysis_;
  std::optional<Nanos> position_;
  Nanos lag_ = 0;
  std::optional<Nanos> caught_up_;    // by the collector's clock
  double cost_ = 0;                   // of analysing, as a share of one core
  std::deque<Slice> slices_;          // of about the last window
  std::uint64_t skimmed_visits_ = 0;  // since the last segment that was analysed
  bool late_ = false;                 // the chunk in hand
  JobTotals totals_;
  LinkTable links_;
  Stretch skimmed_;
};

}  // namespace nccl_skew::collect
