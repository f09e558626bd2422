// `report --finding`.
#include "analysis/analysis.h"
#include "cli/output/output.h"
#include "nccl_skew/file.h"
#include "nccl_skew/number.h"
#include "outputs/words/words.h"
#include "report.h"
#include "sources/sources.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::cli {

namespace {

bool gives(const std::string& bundle, const Report& whole, const Finding& finding) {
  const OpenedJob opened = open_job({bundle}, "");
  const Report report = analyse(*opened.source, {.clock_tolerance = whole.options.clock_tolerance,
                                                 .hang_timeout = whole.options.hang_timeout,
                                                 .stretches = opened.source->job().detail,
                                                 .fabric = whole.options.fabric});
  return std::ranges::any_of(report.findings, [&](const Finding& found) {
    return finding_id(report.job, found) == finding_id(whole.job, finding) && found.proven >= finding.proven;
  });
}

}  // namespace

const Finding& choose_finding(const Report& report, const std::string& which) {
  const auto id_of = [&](const Finding& finding) { return finding_id(report.job, finding); };
  if (const auto number = parse_number<std::size_t>(which); number && *number >= 1 && *number <= report.findings.size())
    return report.findings[*number - 1];
  if (const auto found = std::ranges::find(report.findings, lower_case(which), id_of); found != report.findings.end())
    return *found;
  throw Error("--finding: job {} has no {}; it has {}", report.job.id, which,
              report.findings.empty() ? "no finding" : list_some(report.findings, 10, ", ", " and {} more", id_of));
}

void write_evidence(const ReportArguments& arguments, const Report& report, const Finding& finding) {
  constexpr double kOccurrences = 32;
  Output output(arguments.bundle, arguments.selection.paths);
  const TemporaryFolder folder;
  const Temporary draft(folder.path() + "/bundle");
  const Stretch whole{std::min<Nanos>(report.begin, 0),
                      std::max(report.end + report.hung, report.last_heard.value_or(0))};
  // From its start, so that the time before it is there to compare with.
  const bool hang = finding.cause == Cause::kHang;
  const double share = kOccurrences / std::max(as_real(finding.occurrences), kOccurrences);
  Nanos length = std::max(hang ? finding.end - finding.begin
                               : to_nanos(as_real(finding.end - finding.begin) * (finding.occurrences > 0 ? share : 0)),
                          kSecond);
  for (;; length *= 4) {
    const Stretch time{finding.begin - length / 2, finding.begin + length};
    std::ofstream file(draft.path(), std::ios::binary);
    write_bundle(file, arguments.selection.paths, report.job.id, time);
    if (!file.flush()) throw cannot("write", draft.path());
    if (gives(draft.path(), report, finding)) break;
    if (time.begin > whole.begin || time.end < whole.end) continue;
    complain("warning: the bundle has the whole job, and gives this finding only with the same options");
    break;
  }
  output.stream() << std::ifstream(draft.path(), std::ios::binary).rdbuf();
  output.commit();
}

}  // namespace nccl_skew::cli
