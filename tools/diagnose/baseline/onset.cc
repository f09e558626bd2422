
#include "baseline.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

void date(const Steps& steps, Finding& finding) {
  if (finding.cause != Cause::kArrivalJitter && finding.cause != Cause::kNetworkJitter) return;
  for (const StepChange& change : steps.changes) {
    const double after = change.after.total();
    if (after < change.before.total() ||
        as_real(std::abs(finding.begin - change.time)) > threshold::kOnsetSteps * after)
      continue;
    finding.first_step = change.step;
    finding.context.push_back(fmt::format("It began at step {}, when step time rose from {} to {}.", change.step,
                                          format_duration(change.before.total()), format_duration(after)));
    return;
  }
}

}  // namespace

void date_findings(Report& report) {
  if (!report.steps) return;
  for (Finding& finding : report.findings) date(*report.steps, finding);
}

}  // namespace nccl_skew
