// What live analysis knows at one moment. It is never changed once made, so any thread may read it.
#pragma once

#include <memory>

#include "model/report/report.h"
#include "outputs/health/health.h"

namespace nccl_skew::collect {

// Since the collector began to follow the job.
struct JobTotals {
  Waits waits;  // scaled up for what was skimmed
  std::uint64_t collectives = 0;
  std::uint64_t incomplete = 0;
  std::uint64_t skimmed = 0;     // of the collectives, only counted, since the analysis had to catch up
  std::uint64_t late_calls = 0;  // stored, but too late to be analysed live
};

struct JobView {
  std::string id;
  bool running = true;
  Report window;  // with only the findings that go on
  JobTotals totals;
  std::vector<LinkRow> links;  // like the totals
  double coverage = 1;         // the share of the window that was not skimmed
  Nanos lag = 0;               // of the analysis, behind what has arrived
};

struct Overview {
  std::vector<std::shared_ptr<const JobView>> jobs;            // the running ones, and those that have just ended
  std::vector<std::shared_ptr<const health::Evidence>> ended;  // of each job that has lately

  // Adds what the history does not have yet.
  health::Evidence health(health::Evidence evidence) const {
    for (const auto& job : ended) {
      const auto is_recorded = [&](const health::HostEvidence& host) {
        return host.job == job->hosts.front().job || host.at > job->hosts.front().at;
      };
      const auto first = std::ranges::find(evidence.hosts, job->hosts.front().name, &health::HostEvidence::name);
      if (first == evidence.hosts.end() || !is_recorded(*first)) evidence.update(*job);
    }
    for (const auto& job : jobs) {
      if (job->running) evidence.update(health::gather(job->window, job->id));
    }
    return evidence;
  }
};

}  // namespace nccl_skew::collect
