// Scores a report on a job that overlaps against the simulator's truth.
#pragma once

#include "model/report/report.h"
#include "sim/streams.h"

namespace nccl_skew::scenario {

// Whether the finding has this fault's cause and culprit.
inline bool names(const Finding& finding, const sim::Fault& fault) {
  const auto guilty = [&](Index rank) { return std::ranges::count(fault.ranks, static_cast<int>(rank)) > 0; };
  if (fault.type == sim::FaultType::kSlowNetwork) {
    return finding.cause == Cause::kNetworkJitter && !finding.links.empty() &&
           std::ranges::all_of(finding.links, [&](const Link& link) { return guilty(link.from) || guilty(link.to); });
  }
  const bool device = finding.cause == Cause::kArrivalJitter && finding.kind == Kind::kDevice;
  return (fault.type == sim::FaultType::kClockOffset ? finding.cause == Cause::kClockError : device) &&
         std::ranges::all_of(finding.ranks, guilty);
}

// Against a rank, a link or a clock that has no such fault. What is the job's own accuses nobody.
inline bool accuses_an_innocent(const Finding& finding, const sim::Plan& plan) {
  return finding.kind != Kind::kMoving &&
         std::ranges::none_of(plan.faults, [&](const sim::Fault& fault) { return names(finding, fault); });
}

struct FaultScore {
  double truth = 0;  // shares of the run
  LostTime priced;
  bool named = false;

  // A wrong clock costs nothing, and must be named all the same.
  bool counts(const sim::Fault& fault) const { return truth >= 0.01 || fault.type == sim::FaultType::kClockOffset; }
};

inline FaultScore score_fault(const Report& report, const sim::Plan& plan, std::size_t fault) {
  FaultScore score{sim::true_lost_share(plan, fault)};
  for (const Finding& finding : report.findings) {
    if (!names(finding, plan.faults[fault])) continue;
    score.named = true;
    score.priced += finding.lost * (1 / as_real(report.covered()));
  }
  return score;
}

}  // namespace nccl_skew::scenario
