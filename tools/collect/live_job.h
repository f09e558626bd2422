// The analysis of one running job, for as long as its ranks and communicators stay the same.
#pragma once

#include "analysis.h"
#include "attribute/link_table.h"
#include "collect/feed.h"
#include "collect/overview.h"
#include "read/record_reader.h"

namespace nccl_skew::collect {

class LiveJob : private Intake {
 public:
  // A process that has been silent for this long no longer holds the others back.
  static constexpr Nanos kPatience = 2 * kSecond;

  // `feeds` are in the order of the job's streams, and must outlive it.
  LiveJob(RecordedJob recorded, std::vector<Feed*> feeds, const Options& options, Nanos window, JobTotals totals);

  // Analyses some of what has arrived, and says whether there was anything.
  bool advance(Nanos now);
  // Analyses all the rest.
  void finish();
  JobView view(const std::string& id) const;

  const std::vector<Feed*>& feeds() const { return feeds_; }
  const JobTotals& totals() const { return totals_; }
  Nanos lag() const { return lag_; }

 private:
  void take(const Visit& visit) override;
  void take(Index process, trace::Transfer transfer) override;
  void count(const Segment& segment);
  void read(Index process, const std::string& chunk);
  void read_up_to(Nanos limit);
  Nanos job_time(Index process, RawTime time) const;

  const Job job_;
  const std::vector<Feed*> feeds_;
  RecordReader reader_;
  Analysis analysis_;
  std::optional<Nanos> position_;
  Nanos lag_ = 0;
  bool late_ = false;  // the chunk in hand
  JobTotals totals_;
  LinkTable links_;
};

}  // namespace nccl_skew::collect
