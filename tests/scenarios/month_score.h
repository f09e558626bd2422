// Plays a simulated month into a history, and holds what `health` says on the way against the truth.
#pragma once

#include <fmt/core.h>

#include <set>

#include "analysis/analysis.h"
#include "history/history.h"
#include "parallel/threads.h"
#include "sim/month.h"
#include "sim/scratch.h"
#include "sim/simulate.h"
#include "sources/sources.h"

namespace nccl_skew::scenario {

// Each job is written as traces and analysed.
inline std::vector<history::JobRecord> record_month(const sim::Month& month) {
  std::vector<history::JobRecord> records(month.jobs.size());
  parallel_for(records.size(), [&](std::size_t i) {
    const sim::Scratch scratch;
    sim::simulate(month.jobs[i], scratch.path());
    records[i] = history::record_of(
        analyse(*open_job({scratch.path()}, "").source, {.clock_tolerance = history::kRecordedClockError}));
  });
  return records;
}

struct MonthScore {
  std::vector<std::size_t> named_after;  // so many affected jobs, for each part; 0 if it never was
  std::set<std::string> wrongly_drained;
  std::set<std::string> wrongly_excluded;
  health::Health last;
};

inline bool names_part(const health::HostHealth& host, const sim::BadPart& part) {
  const health::TrackRecord& record = host.evidence.record;
  if (host.status != health::Status::kExcluded) return false;
  if (part.gpu >= 0)
    return record.follows == health::Follows::kGpu &&
           record.gpu_uuid == fmt::format("GPU-{}", part.host * sim::Month::kGpusPerHost + part.gpu);
  return part.fault.type == sim::FaultType::kClockOffset ? host.cause == Cause::kClockError
                                                         : record.follows == health::Follows::kHost;
}

// It asks after every job that has a finding, or a bad part.
inline MonthScore score_month(const sim::Month& month, const std::vector<history::JobRecord>& records) {
  MonthScore score{std::vector<std::size_t>(month.parts.size())};
  std::vector<history::JobRecord> so_far;
  for (const history::JobRecord& record : records) {
    const auto number = static_cast<int>(so_far.size());
    so_far.push_back(record);
    if (record.findings.empty() && month.jobs[so_far.size() - 1].faults.empty() && &record != &records.back()) continue;
    score.last = health::judge(history::weigh(so_far, {}), {});
    for (const health::HostHealth& host : score.last.hosts) {
      if (host.status != health::Status::kExcluded) continue;
      const auto part = std::ranges::find_if(month.parts, [&](const sim::BadPart& one) {
        return host.evidence.name == fmt::format("node{}", one.host) && number >= one.first_job;
      });
      if (part == month.parts.end()) {
        (host.drain ? score.wrongly_drained : score.wrongly_excluded).insert(host.evidence.name);
      } else if (std::size_t& after = score.named_after[part - month.parts.begin()];
                 after == 0 && names_part(host, *part)) {
        after = std::ranges::upper_bound(part->affected, number) - part->affected.begin();
      }
    }
  }
  return score;
}

}  // namespace nccl_skew::scenario
