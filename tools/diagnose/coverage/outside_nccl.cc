
#include "coverage.h"
#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

// A hang has its own finding, and start-up is quiet in any job.
std::string describe_silence(const Traffic& traffic, const Report& report) {
  const Job& job = report.job;
  const bool hangs = contains(report.findings, Cause::kHang, &Finding::cause);
  if (!report.last_heard || hangs || job.ranks.size() < 2) return {};
  const Nanos begin = job.detail.empty() ? 0 : std::max<Nanos>(job.detail.back().begin, 0);
  const Nanos length = *report.last_heard - begin;
  if (length < threshold::kShortestSilence) return {};
  const double seconds = as_real(job.ranks.size()) * as_real(length) / as_real(kSecond);
  if (as_real(traffic.calls) < threshold::kFewestCalls * seconds &&
      as_real(traffic.bytes) < threshold::kFewestBytes * seconds) {
    return fmt::format("the communicators were nearly silent, with {} a rank in {}",
                       format_count(traffic.calls / job.ranks.size(), "operation"), format_duration(length));
  }
  const Nanos quiet = *report.last_heard - std::max(traffic.last, begin);
  if (quiet < threshold::kShortestSilence || quiet < length / 5 * 4) return {};
  return fmt::format("the communicators were silent for the last {} of {}", format_duration(quiet),
                     format_duration(length));
}

}  // namespace

// A wait in another library's kernel looks like the rank's own work, so the rank that is blamed may be a victim.
void doubt_for_other_libraries(const Traffic& traffic, Report& report) {
  for (const std::string& library : traffic.libraries)
    report.unseen += (report.unseen.empty() ? "the job has loaded " : ", ") + library;
  if (traffic.libraries.empty()) {
    report.unseen = describe_silence(traffic, report);
  } else {
    report.unseen += ", which can move data between GPUs without NCCL";
  }
  if (report.unseen.empty()) return;
  report.warnings.insert(report.warnings.begin(), "communication outside NCCL is not seen, and " + report.unseen);
  for (Finding& finding : report.findings) {
    const bool rests_on_absence = finding.kind == Kind::kNeverCalled || finding.kind == Kind::kNotStarted;
    if (finding.cause != Cause::kArrivalJitter && !rests_on_absence) continue;
    finding.proven = false;
    finding.context.emplace_back(
        "It may itself have been waiting for another rank, in communication outside NCCL, which is not seen.");
  }
}

}  // namespace nccl_skew
