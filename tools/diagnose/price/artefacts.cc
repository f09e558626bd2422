#include "artefacts.h"

#include "model/report/thresholds.h"

namespace nccl_skew {
namespace {

// Where compute runs on past many kernels, a healthy GPU's percent or two can gather at one of them, and pass the test
// for a slow one.
bool is_ordinary_spread(const Report& report, const Finding& finding) {
  const auto is_small = [&](double lost) { return report.share_lost(lost) < threshold::kWorthDraining; };
  const Nanos longest = finding.origin == Origin::kGpu ? threshold::kShortestGpuStall : threshold::kShortestHostStall;
  if (!is_device(finding) || finding.size >= longest || finding.pace == Pace::kSlow) return false;
  if (finding.pace == Pace::kOrdinary) return is_small(finding.lost.likely);
  return is_small(cost_alone(report, finding)) && is_small(finding.all_excess());
}

bool ends_at_host_of(const Job& job, const Finding& slow, const Finding& other) {
  const auto is_own = [&](Index rank) { return job.ranks[rank].host == job.ranks[other.ranks.front()].host; };
  return std::ranges::any_of(slow.links, [&](const Link& link) { return is_own(link.from) || is_own(link.to); });
}

// Slow links widen the clocks' bounds and shift their estimates, though never by what causality proves.
bool is_shifted_by_network(const Report& report, const Finding& clock) {
  if (clock.cause != Cause::kClockError || clock.proven || clock.ranks.empty()) return false;
  return std::ranges::any_of(report.findings, [&](const Finding& slow) {
    if (slow.cause != Cause::kNetworkJitter) return false;
    return (clock.size >= threshold::kUsuallyProven && clock.size < threshold::kShiftByNetwork * slow.size) ||
           (2 * clock.size <= slow.size && ends_at_host_of(report.job, slow, clock));
  });
}

// After a stop that is only thread 0's, a slow link's last message looks like work on the host that waits for it.
bool is_end_of_slow_transfer(const Report& report, const Finding& late) {
  if (!is_device(late) || late.origin == Origin::kHost) return false;
  if (late.kind == Kind::kDevice && late.pace == Pace::kSlow)
    return false;  // the link would delay its host's others too
  // It may have been passed on through an operation whose own links are sound.
  const bool cheap = report.share_lost(late.lost.likely) < threshold::kWorthDraining;
  return std::ranges::any_of(report.findings, [&](const Finding& slow) {
    return slow.cause == Cause::kNetworkJitter && late.size <= slow.size + slow.size / 4 &&
           (!late.proven || (cheap && late.size >= slow.size - slow.size / 4)) &&
           ends_at_host_of(report.job, slow, late);
  });
}

// A few microseconds matter only where many small collectives wait for them.
bool is_harmless_delay(const Report& report, const Finding& finding) {
  return (finding.cause == Cause::kNetworkJitter || is_device(finding)) && finding.pace != Pace::kSlow &&
         finding.size < threshold::kSmallestFinding &&
         report.share_lost(finding.lost.likely) < threshold::kWorthDraining;
}

}  // namespace

double cost_alone(const Report& report, const Finding& finding) {
  const bool rivalled = is_device(finding) && std::ranges::any_of(report.findings, [&](const Finding& other) {
                          return &other != &finding && is_device(other) && 2 * other.delay > finding.delay;
                        });
  return std::max(finding.lost.likely, rivalled ? std::min(as_real(finding.delay), report.lost.likely) : 0);
}

void drop_artefacts(bool overlaps, Report& report) {
  std::vector<Finding> kept;
  for (const Finding& finding : report.findings) {
    if (!(overlaps && is_ordinary_spread(report, finding)) && !is_shifted_by_network(report, finding) &&
        !is_end_of_slow_transfer(report, finding) && !is_harmless_delay(report, finding))
      kept.push_back(finding);
  }
  report.findings = std::move(kept);
}

}  // namespace nccl_skew
