#include "words.h"

#include "text/format.h"

namespace nccl_skew {

std::string verdict_without_findings(const Report& report) {
  if (!report.unseen.empty()) return "No verdict: communication outside NCCL is not seen, and " + report.unseen + ".";
  if (!report.has_evidence()) return "No verdict: no collective could be compared across ranks.";
  if (has_unseen_members(report.job)) return "Nothing stands out among the ranks that have a trace.";
  if (10 * report.measured < 9 * (report.collectives + report.incomplete))
    return "Nothing stands out in the part of the job that could be measured.";
  return report.measured < threshold::kEnoughToJudge
             ? "Nothing stands out, but there are too few collectives to tell a habit from chance."
             : "Nothing stands out from the job's ordinary noise.";
}

std::string finding_id(const Job& job, const Finding& finding) {
  std::string id = fmt::format("{}:{}", name_of(finding.cause), name_of(finding.kind));
  if (!finding.links.empty()) {
    const Link& link = finding.links.front();
    return id + fmt::format(":{}-{}.{}", job.ranks[link.from].number, job.ranks[link.to].number, link.channel);
  }
  const bool by_rank =
      finding.kind == Kind::kGone || finding.kind == Kind::kNeverCalled || finding.kind == Kind::kNotStarted;
  if (finding.communicator != kNobody && !by_rank)
    return id + fmt::format(":{:016x}", job.communicators[finding.communicator].id);
  if (finding.clock_link == "gpu_timer") id += ":gpu";
  return finding.kind == Kind::kMoving || finding.blames_unseen()
             ? id
             : id + fmt::format(":{}", job.ranks[finding.ranks.front()].number);
}

std::vector<std::string> hosts_of(const Job& job, const Finding& finding) {
  return to_vector(hosts_with(job, finding.ranks), [&](Index host) { return job.hosts[host].name; });
}

std::span<const Index> gpus_of(const Finding& finding) {
  const bool spread = finding.kind == Kind::kRole || finding.kind == Kind::kMoving || finding.kind == Kind::kSharedPath;
  return spread || (finding.cause == Cause::kClockError && finding.clock_link != "gpu_timer") ? std::span<const Index>()
                                                                                              : finding.ranks;
}

std::string describe_utc(const Report& report, Nanos begin, Nanos end) {
  constexpr std::size_t kDate = 11;
  if (!report.utc_at(begin)) return {};
  std::string first = format_utc(report.utc_at(begin));
  const std::string last = format_utc(report.utc_at(end));
  if (first == last) return first;
  return first.substr(0, first.rfind(' ')) + " to " +
         last.substr(first.compare(0, kDate, last, 0, kDate) == 0 ? kDate : 0);
}

}  // namespace nccl_skew
