// Clocks are always corrected, and seldom blamed. This decides when.
//
// Input: each segment's alignment. Statistic: a host's offset from the median host. Test: whether causality or the
// estimate puts it beyond the tolerance, and it stands out or breaks its daemon's claim. Finding: offset, step or
// drift.
#pragma once

#include <map>
#include <optional>

#include "statuses.h"

namespace nccl_skew {

class ClockJudge {
 public:
  ClockJudge(const Job& job, const Options& options)
      : job_(job), options_(options), hosts_(job.hosts.size()), statuses_(job) {}

  void observe(const Alignment& alignment, const Capabilities& sees);
  // Adds findings, warnings and the one line about the job's clocks. It comes after the findings on late ranks.
  void conclude(Report& report) const;

 private:
  struct Sighting {
    Nanos time = 0;
    double offset = 0;  // from the median host
    Interval bounds;
    bool proven = false;
    trace::ClockSource source = trace::ClockSource::kSystem;
  };
  struct Record {
    int sightings = 0;
    Sighting first;
    Sighting last;
    Sighting largest;
    bool from_the_start = false;
    bool proven = false;
    std::vector<ClockStep> steps;
    trace::ClockSource source = trace::ClockSource::kSystem;
    std::optional<trace::SyncStatus> status;
  };

  void observe_instant(const Alignment& alignment, const std::vector<Index>& present, std::size_t instant);
  Finding host_finding(Index host, const std::vector<std::vector<Index>>& residents, const Report& report) const;
  Index likelier_culprit(Index host) const;
  bool follows_a_minority(const trace::SyncStatus& status) const;
  void warn_of_steps(Report& report) const;
  std::string summary_line(const Report& report) const;

  const Job& job_;
  const Options& options_;
  std::vector<Record> hosts_;
  ClockStatuses statuses_;
  std::map<Index, ClockStep> timer_steps_;  // by rank, the latest
  bool gpu_timers_ = false;
  bool started_ = false;
  bool contradictory_ = false;
};

}  // namespace nccl_skew
