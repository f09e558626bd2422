#include "display.h"

#include <sstream>

#include "nccl_skew/file.h"
#include "text/format.h"
#include "text/table.h"

namespace nccl_skew::collect {
namespace {

constexpr std::size_t kMostJobs = 6;
constexpr std::size_t kMostFindings = 4;
constexpr std::size_t kMostRanks = 5;

using Views = std::vector<std::shared_ptr<const JobView>>;

std::string share(const JobView& job, Total wait) { return format_share(job.window.share_of_run(wait) / job.coverage); }

std::string rate(const JobView& job) {
  const Report& report = job.window;
  const Nanos span = report.end - report.begin;
  return fmt::format("{:.1f}", span > 0 ? as_real(report.collectives) * 1e9 / as_real(span) / job.coverage : 0);
}

void write_jobs(std::ostream& out, const Views& jobs) {
  Table table{{"job", "state", "ranks", "coll./s", "lost", "arrival", "network", "unresolved", "findings"}};
  for (const auto& job : jobs) {
    if (table.size() > kMostJobs) break;
    const Report& report = job->window;
    table.push_back({job->id.substr(0, 20),
                     !job->running          ? "ended"
                     : job->coverage < 0.95 ? "sampled"
                                            : "running",
                     std::to_string(report.job.ranks.size()), rate(*job),
                     format_share(report.share_lost(report.lost.likely)), share(*job, report.waits.arrival_jitter),
                     share(*job, report.waits.network_jitter), share(*job, report.waits.unresolved),
                     std::to_string(report.findings.size())});
  }
  write_table(out, std::move(table), 2);
}

void write_ranks(std::ostream& out, const JobView& job) {
  const Report& report = job.window;
  const auto order = heaviest(report.ranks.size(), kMostRanks, [&](Index i) { return report.ranks[i].caused; });
  Table table{{"rank of " + job.id.substr(0, 20), "host", "wait caused", "skew p50", "p99", "clock offset"}};
  for (const Index rank : order) {
    const RankRow& row = report.ranks[rank];
    const Index host = report.job.ranks[rank].host;
    const auto& offset = report.hosts[host].clock_offset;
    table.push_back({std::to_string(report.job.ranks[rank].number), report.job.hosts[host].name,
                     format_duration(row.caused), format_duration(row.skew.quantile(0.5)),
                     format_duration(row.skew.quantile(0.99)), offset ? format_duration(offset->estimate) : "-"});
  }
  write_table(out, std::move(table), 2);
}

std::string_view cut(std::string_view line, std::size_t columns) {
  std::size_t end = 0;
  for (; end < line.size() && columns > 0; --columns) end += std::max<std::size_t>(utf8_length(line.substr(end)), 1);
  return line.substr(0, end);
}

}  // namespace

std::string event_line(const Event& event) { return format_utc(event.at) + " " + printable(event.text); }

std::vector<std::string> status_lines(const Overview& overview) {
  std::vector<std::string> lines;
  for (const auto& job : overview.jobs) {
    const Report& report = job->window;
    if (!job->running) continue;
    lines.push_back(fmt::format("job {}: {}, {} collectives/s; wait: arrival {}, network {}, unresolved {}; {}{}",
                                job->id, format_count(report.job.ranks.size(), "rank"), rate(*job),
                                share(*job, report.waits.arrival_jitter), share(*job, report.waits.network_jitter),
                                share(*job, report.waits.unresolved), format_count(report.findings.size(), "finding"),
                                job->coverage < 0.95 ? "; from a sample of " + format_share(job->coverage) : ""));
  }
  return lines;
}

std::string draw(Screen screen, const std::string& heading, const Overview& overview, const ServerCounts& counts,
                 const std::deque<Event>& events) {
  Views jobs = overview.jobs;
  std::ranges::stable_sort(jobs, std::greater(),
                           [](const auto& one) { return std::pair(one->running, one->window.findings.size()); });
  std::stringstream page;
  page << printable(heading) << '\n'
       << fmt::format("{}, {:.1f} MB stored, {} lost\n\n", format_count(counts.streams, "stream"),
                      as_real(counts.store.stored_bytes) / 1e6, format_count(counts.store.lost_chunks, "chunk"));
  if (jobs.empty()) {
    page << "No job is sending yet.\n";
  } else {
    write_jobs(page, jobs);
    page << '\n';
    write_ranks(page, *jobs.front());
  }
  page << '\n';
  for (std::size_t shown = 0; const auto& job : jobs) {
    for (const Finding& finding : job->window.findings) {
      if (shown++ < kMostFindings) page << "! " << printable(job->id.substr(0, 20) + ": " + finding.summary) << '\n';
    }
  }

  std::vector<std::string> lines = split(page.str(), '\n');
  const std::size_t height = std::max<std::size_t>(screen.rows, 2) - 1;
  lines.resize(std::min(lines.size(), height));
  const auto room = static_cast<std::ptrdiff_t>(std::min(events.size(), height - lines.size()));
  for (auto event = events.end() - room; event != events.end(); ++event) lines.push_back(event_line(*event));
  std::string text = "\x1b[H";
  for (const std::string& line : lines) text.append("\x1b[K").append(cut(line, screen.columns)).append("\n");
  return text + "\x1b[J";
}

}  // namespace nccl_skew::collect
