#include <sstream>

#include "cluster.h"
#include "outputs/json/json.h"
#include "outputs/words/words.h"
#include "text/format.h"
#include "text/table.h"

namespace nccl_skew::cluster {

std::vector<const JobRecord*> by_cost(const std::vector<JobRecord>& jobs) {
  std::vector<const JobRecord*> sorted;
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) sorted.push_back(&*job);
  std::ranges::stable_sort(sorted, std::greater(), &JobRecord::gpu_hours);
  return sorted;
}

void write_text(std::ostream& out, const std::vector<JobRecord>& jobs, bool everything) {
  constexpr std::size_t kMostJobs = 12;
  const double lost = total_of(jobs, &JobRecord::gpu_hours);
  write_paragraph(out, "", fmt::format("{} lost {} GPU-hours.", format_count(jobs.size(), "job"), format_hours(lost)));
  std::vector<const JobRecord*> shown = by_cost(jobs);
  if (!everything) shown.resize(std::min(shown.size(), kMostJobs));
  if (shown.empty()) return;
  Table table{{"job", "submitted by", "started (UTC)", "GPUs", "lost", "GPU-hours"}};
  for (const JobRecord* job : shown) {
    std::string by;
    for (const std::string* part :
         {&job->submitter.user, &job->submitter.account, &job->submitter.partition, &job->submitter.pod_namespace}) {
      if (!part->empty()) list_item(by, *part, "/");
    }
    table.push_back({clipped(job->id, 32), clipped(by.empty() ? "-" : by, 32),
                     job->started ? format_utc(job->started).substr(0, 16) : "-", std::to_string(job->ranks),
                     job->lost_share ? format_share(*job->lost_share) : "-",
                     job->lost_share ? format_hours(job->gpu_hours) : "-"});
  }
  std::stringstream rows;
  write_table(rows, std::move(table), 3);
  out << '\n';
  std::string row;
  for (std::size_t i = 0; std::getline(rows, row); ++i) {
    out << row << '\n';
    if (i > 0 && !shown[i - 1]->findings.empty())
      write_paragraph(out, "      ", shown[i - 1]->findings.front().summary);
  }
  write_rest(out, jobs.size() - shown.size(), "  ... and {} more with less");
}

void write_json(std::ostream& out, const std::vector<JobRecord>& jobs) {
  write_document(out, 2, [&](JsonWriter& json) {
    json.objects("jobs", by_cost(jobs), [&](const JobRecord* job) {
      json.field("id", job->id);
      write_submitter(json, job->submitter);
      json.field("started_utc_ns", job->started);
      json.field("ended_utc_ns", only_if(bool(job->started), job->ended.ns));
      json.field("ranks", job->ranks);
      json.field("hosts", job->hosts);
      json.field("collectives", job->collectives);
      json.field("lost_share", job->lost_share);
      json.field("gpu_hours", only_if(bool(job->lost_share), job->gpu_hours));
      json.objects("findings", job->findings, [&](const history::FindingRecord& finding) {
        json.field("id", finding.id);
        json.field("cause", finding.cause);
        json.field("confidence", confidence_of(finding.proven));
        json.field("lost_share", finding.lost_share);
        json.field("gpu_hours", only_if(bool(finding.lost_share), finding.gpu_hours));
        json.field("summary", finding.summary);
      });
    });
  });
}

}  // namespace nccl_skew::cluster
