#include "diagnose.h"

#include "diagnose/coverage/coverage.h"
#include "diagnose/fabric/fabric.h"
#include "diagnose/hang/hang.h"
#include "diagnose/hardware/hardware.h"
#include "diagnose/late_rank/late_rank.h"
#include "diagnose/names/names.h"
#include "diagnose/network/network.h"
#include "diagnose/price/price.h"

namespace nccl_skew {

namespace {

// What holds up the whole job holds up the chosen ranks too.
void keep_chosen(Report& report) {
  std::erase_if(report.findings, [&](const Finding& finding) {
    return finding.wait == 0 && !finding.costly &&
           std::ranges::none_of(finding.ranks, [&](Index rank) { return report.options.wants_rank(rank); });
  });
  for (Finding& finding : report.findings) {
    finding.begin = std::max<Nanos>(finding.begin, 0);
    finding.end = std::max(finding.end, finding.begin);
  }
}

}  // namespace

// The order is that of the report's warnings, and of each finding's context.
Report diagnose(Measurements measured, const ClockJudge& clocks) {
  Report report = std::move(measured.report);
  const Attribution& attribution = measured.attribution;
  name_groups(attribution.groups().all(), report.job);
  warn_of_lost_records(measured, report);

  report.findings = find_late_ranks(attribution, report);
  append(report.findings, find_slow_network(attribution, report));
  const auto telemetry = report.options.has_telemetry()
                             ? report.options.fabric->telemetry(report.utc_at(report.begin), report.utc_at(report.end))
                             : std::make_shared<const SwitchTelemetry>();
  if (report.options.has_telemetry()) name_ports(attribution.accounts(), *telemetry, report);
  clocks.conclude(report);
  price_findings(attribution.savings(), attribution.accounts(), attribution.graph().overlaps(), report);
  keep_chosen(report);
  doubt_for_hidden_broadcasts(measured.losses, report);
  doubt_for_inferred_times(report);
  const std::vector<RankStatus>& statuses = measured.losses.statuses;
  add_hangs(report.sees.heartbeats ? find_hangs(report.job, report.options, statuses)
                                   : find_hangs_in_snapshot(report.job, report.options, statuses),
            report);

  place_findings(measured, report);
  name_nics(report);
  quote_kernels(measured.kernels, report);
  date_findings(report);
  quote_hardware(measured.hardware, report);
  warn_of_gaps(measured.losses, report);
  warn_of_lost_telemetry(measured, report);
  doubt_for_other_libraries(measured.traffic, report);
  if (report.options.fabric) group_by_switch(*telemetry, report);
  return report;
}

}  // namespace nccl_skew
