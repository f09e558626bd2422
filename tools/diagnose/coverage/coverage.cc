#include "coverage.h"

#include "text/format.h"

namespace nccl_skew {

void warn_of_lost_records(const Measurements& measured, Report& report) {
  const Job& job = report.job;
  const Losses& losses = measured.losses;
  auto& warnings = report.warnings;
  if (!job.missing_ranks.empty()) {
    const bool one = job.missing_ranks.size() == 1;
    warnings.push_back(fmt::format("{} {} {} missing: there is no trace, so waits on {} are not seen",
                                   one ? "rank" : "ranks", format_ranges(job.missing_ranks), one ? "is" : "are",
                                   one ? "it" : "them"));
  }
  append(warnings, losses.warnings);
  if (losses.dropped_records > 0)
    warnings.push_back(
        fmt::format("the plugin dropped {} to keep up with the job", format_count(losses.dropped_records, "record")));
  if (measured.attribution.mismatched() > 0)
    warnings.push_back(fmt::format("ranks disagree on the size of {}, which blame nobody",
                                   format_count(measured.attribution.mismatched(), "operation")));
  std::string flaws;
  for (auto flaw = static_cast<std::size_t>(Flaw::kZero); flaw < report.set_aside.size(); ++flaw) {
    if (report.set_aside[flaw] > 0)
      list_item(flaws, fmt::format("{} {}", report.set_aside[flaw], name_of(static_cast<Flaw>(flaw))));
  }
  if (!flaws.empty()) warnings.push_back("stamps that cannot be right were set aside, and blame nobody: " + flaws);
  if (report.set_aside[static_cast<std::size_t>(Flaw::kShifted)] > 0) {
    warnings.emplace_back(
        "before NCCL 2.31, a send to self, as in an all-to-all, shifts later stamps, and the plugin that wrote this "
        "trace could not put them back");
  }
}

void warn_of_gaps(const Losses& losses, Report& report) {
  constexpr const char* kRemedy = "NCCL_SKEW_BUDGET=off stamps everything";
  const UnseenPauses& pauses = report.unseen_pauses;
  if (report.share_lost(as_real(pauses.total)) >= threshold::kWorthDraining ||
      pauses.longest >= threshold::kNotablePause) {
    report.warnings.push_back(
        fmt::format("the job made {} of {} in all between bursts of stamps, the longest {} at {}; it may have been "
                    "idle or stalled; {}",
                    format_count(pauses.count, "pause"), format_duration(pauses.total), format_duration(pauses.longest),
                    format_duration(std::max<Nanos>(pauses.longest_at, 0)), kRemedy));
  }
  Nanos silence = 0;
  for (const RankStatus& status : losses.statuses) {
    if (status.ends_unstamped && !status.closed && status.heard)
      silence = std::max(silence, wrapping_sub(*status.heard, status.progressed));
  }
  if (silence >= report.options.hang_timeout.value_or(threshold::kIdleOrHung) &&
      !contains(report.findings, Cause::kHang, &Finding::cause)) {
    report.warnings.push_back(
        fmt::format("there has been no call for {}, and the last ones fell between bursts of stamps, so the job may be "
                    "idle or hung; {}",
                    format_duration(silence), kRemedy));
  }
}

void warn_of_lost_telemetry(const Measurements& measured, Report& report) {
  if (const Traffic& traffic = measured.traffic; traffic.missed_chunks > 0) {
    report.warnings.push_back(fmt::format(
        "{} of {} never reached the collector, which was away for longer than NCCL_SKEW_SPOOL_MB lasts, or lost its "
        "files",
        format_count(traffic.missed_chunks, "chunk"),
        describe_ranks(report.job, {traffic.missed_ranks.begin(), traffic.missed_ranks.end()})));
  }
  const KernelLog& kernels = measured.kernels;
  if (kernels.timed > 0) {
    report.warnings.push_back(fmt::format("CUPTI timed {} that NCCL did not stamp, with a wider bound",
                                          format_count(kernels.timed, "operation")));
  }
  if (kernels.dropped > 0)
    report.warnings.push_back(fmt::format("CUPTI lost {}", format_count(kernels.dropped, "kernel")));
}

void doubt_for_inferred_times(Report& report) {
  if (report.measured == 0 || report.sees.measured_times) return;
  std::erase_if(report.findings, [](const Finding& finding) { return finding.cause == Cause::kClockError; });
  report.clock_summary = "These files say nothing of the hosts' clocks.";
  report.false_skew = 0;
  for (HostRow& host : report.hosts) host = {};
  for (Finding& finding : report.findings) {
    finding.proven = finding.costly = false;
    finding.host_to_drain = kNobody;
    finding.advice = "Its times are inferred, as the warning says. To be sure, record the job with nccl-skew's plugin.";
    if (!report.priced()) finding.lost = {};
  }
  if (report.priced()) return;
  report.lost = {};
  report.uneven = report.chores = report.unnamed_network = 0;
  report.steps.reset();
  for (CommunicatorRow& row : report.communicators) row.bus_bandwidth.reset();
}

void doubt_for_hidden_broadcasts(const Losses& losses, Report& report) {
  for (Finding& finding : report.findings) {
    if (finding.cause != Cause::kArrivalJitter || 2 * losses.hidden_broadcasts <= finding.occurrences) continue;
    finding.proven = false;
    finding.context.emplace_back(
        "The delay may be a wait inside a broadcast that NCCL did not report. To be sure, record again with "
        "NCCL_ALLGATHERV_ENABLE=0 on every rank.");
  }
}

}  // namespace nccl_skew
