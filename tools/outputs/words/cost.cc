#include "cost.h"

#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

constexpr double kWorthTelling = 0.001;  // of the run

std::string describe_gain(const Report& report, double lost) {
  const double run = as_real(report.covered() + report.hung);
  if (!report.steps || report.hung > 0 || report.between_bursts > 0)
    return fmt::format("the run would take {}, not {}", format_duration(run - lost), format_duration(run));
  const double step = report.steps->mean.total();
  const double each = std::min(lost / as_real(report.steps->count + 1), step);
  return fmt::format("steps would take {}, not {}", format_duration(step - each), format_duration(step));
}

std::string describe_share(const Report& report, const LostTime& lost) {
  const double hours = report.gpu_hours_lost(lost.likely);
  std::string text = fmt::format("{} of the run", format_share(report.share_lost(lost.likely)));
  if (lost.lower < lost.upper)
    text += fmt::format(" ({} to {})", format_share(report.share_lost(lost.lower)),
                        format_share(report.share_lost(lost.upper)));
  text += fmt::format(", {:.{}f} GPU-hours", hours, hours < 0.01 ? 4 : 2);
  if (const auto price = report.options.price_per_gpu_hour) text += fmt::format(", costing {:.2f}", *price * hours);
  return text;
}

}  // namespace

std::string describe_cost(const Report& report, const Finding& finding) {
  if (!report.priced() || finding.cause == Cause::kClockError || (finding.cause == Cause::kHang && finding.size == 0))
    return "";
  if (finding.cause == Cause::kHang)
    return fmt::format("The job stood still for {}: {}.", format_duration(finding.lost.likely),
                       describe_share(report, finding.lost));
  if (report.share_lost(finding.lost.likely) < kWorthTelling)
    return fmt::format("Without this the run would be about as long, and at most {} shorter.",
                       format_share(report.share_lost(finding.lost.upper)));
  return fmt::format("Without this, {}: {}.", describe_gain(report, finding.lost.likely),
                     describe_share(report, finding.lost));
}

std::string describe_job_cost(const Report& report) {
  if (!report.priced()) return "What the waiting cost cannot be told from these files.";
  if (report.measured == 0 && report.lost.likely == 0) return "";
  if (report.share_lost(report.lost.likely) < kWorthTelling) return "Less than 0.1% of the run is lost to waiting.";
  std::string text = fmt::format("With everything mended, {}: {}.", describe_gain(report, report.lost.likely),
                                 describe_share(report, report.lost));
  if (const double share = report.share_lost(report.unnamed_network); share >= threshold::kSlowFabricShare)
    text += fmt::format(" {} transfers are {} of the run, but no link stands out enough to name.",
                        contains(report.findings, Cause::kNetworkJitter, &Finding::cause) ? "Other slow" : "Slow",
                        format_share(share));
  if (report.share_lost(report.uneven) < kWorthTelling) return text;
  text += fmt::format(" The job's own unevenness, as of batches and of healthy GPUs, is {} of the run",
                      format_share(report.share_lost(report.uneven)));
  if (report.share_lost(report.chores) >= kWorthTelling)
    text +=
        fmt::format(", with {} for rank 0's logging and checkpoints", format_share(report.share_lost(report.chores)));
  return text + ".";
}

std::string describe_bursts(const Report& report) {
  if (report.between_bursts == 0) return "";
  return fmt::format(
      "To keep within the plugin's budget, {} of the collectives were stamped, in bursts. Totals are scaled to the "
      "whole "
      "run, and percentiles are of the stamped ones.",
      format_share(report.stamped_share()));
}

std::string describe_blind_spot(const Report& report) {
  if (!has_unseen_members(report.job)) return "";
  return fmt::format("There is no trace of {}, so a fault there is not ruled out.", describe_unseen(report.job));
}

}  // namespace nccl_skew
