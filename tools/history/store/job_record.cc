#include "job_record.h"

#include "outputs/words/words.h"

namespace nccl_skew::history {

JobRecord record_of(const Report& report) {
  const Job& job = report.job;
  const auto share = [&](const LostTime& lost) { return only_if(report.priced(), report.share_lost(lost.likely)); };
  JobRecord record{
      .id = job.id,
      .submitter = job.submitter,
      .started = job.started,
      .ended = report.utc_at(report.end + report.hung),
      .ranks = job.ranks.size(),
      .hosts = job.hosts.size(),
      .collectives = report.collectives,
      .judged = report.measured >= threshold::kEnoughToJudge && report.sees.measured_times && report.unseen.empty(),
      .lost_share = share(report.lost),
      .gpu_hours = report.gpu_hours_lost(report.lost.likely),
      .evidence = health::gather(report, job.id)};
  for (Index index = 0; index < job.ranks.size(); ++index) {
    const Rank& rank = job.ranks[index];
    record.gpus.push_back(
        {rank.number, health::host_name(job, rank.host), rank.gpu_uuid, rank.gpu_pci, report.ranks[index].slowness});
  }
  for (const Finding& finding : report.findings) {
    if (finding.cause == Cause::kClockError && finding.size <= Options().clock_tolerance) continue;
    record.findings.push_back({finding_id(job, finding), name_of(finding.cause), finding.proven, share(finding.lost),
                               report.gpu_hours_lost(finding.lost.likely), finding.summary});
    if (finding.kind == Kind::kDevice && finding.cause == Cause::kArrivalJitter &&
        health::may_follow_hosts(job, finding))
      record.gpus[finding.ranks.front()].late = finding.origin == Origin::kNone ? Origin::kUnknown : finding.origin;
  }
  return record;
}

}  // namespace nccl_skew::history
