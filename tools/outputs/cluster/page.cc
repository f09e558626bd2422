#include <sstream>

#include "cluster.h"
#include "outputs/html/html.h"
#include "text/format.h"

namespace nccl_skew::cluster {

namespace {

using html::write_name;
using html::write_sentence;

constexpr std::size_t kMostJobs = 5000;
constexpr std::size_t kMostHosts = 4096;
constexpr std::int64_t kWeeks = 13;
constexpr Nanos kDay = kSecond * 3600 * 24;

// Weeks start on Mondays, and 1970 on a Thursday.
std::int64_t week_of(WallTime time) { return (time.ns / kDay + 3) / 7; }

struct Week {
  std::uint64_t jobs = 0;
  std::uint64_t at_fault = 0;
  double gpu_hours = 0;
};
using Weeks = std::map<std::string_view, std::map<std::int64_t, Week>>;  // by host

Weeks sum_weeks(const std::vector<JobRecord>& jobs) {
  Weeks weeks;
  for (const JobRecord& job : jobs) {
    for (const health::HostEvidence& host : job.evidence.hosts) {
      Week& week = weeks[host.name][week_of(job.started)];
      ++week.jobs;
      week.at_fault += std::ranges::any_of(host.faults, &health::Fault::counts) ? 1 : 0;
      for (const health::Fault& fault : host.faults) week.gpu_hours += fault.counts() ? fault.gpu_hours : 0;
    }
  }
  return weeks;
}

void write_jobs(JsonWriter& json, const std::vector<JobRecord>& jobs,
                const std::map<std::int64_t, std::string>& pages) {
  json.objects("jobs", at_most(by_cost(jobs), kMostJobs), [&](const JobRecord* job) {
    write_name(json, "id", job->id);
    write_name(json, "user", job->submitter.name());
    write_name(json, "account", job->submitter.account);
    write_name(json, "partition", job->submitter.partition);
    json.field("started", job->started ? format_utc(job->started).substr(0, 16) : "");
    json.field("ranks", job->ranks);
    json.field("lost", job->lost_share);
    json.field("hours", only_if(bool(job->lost_share), job->gpu_hours));
    write_sentence(json, "finding", job->findings.empty() ? "" : job->findings.front().summary);
    json.text_or_null("page", value_at(pages, job->number).value_or(""));
  });
}

void write_hosts(JsonWriter& json, const std::vector<JobRecord>& jobs, const health::Health& health) {
  Weeks weeks = sum_weeks(jobs);
  const std::int64_t last = jobs.empty() ? 0 : week_of(jobs.back().started);
  const std::int64_t first = jobs.empty() ? 1 : std::max(week_of(jobs.front().started), last - kWeeks + 1);
  json.key("weeks").array([&] {
    for (std::int64_t week = first; week <= last; ++week) json.value(format_utc({(7 * week - 3) * kDay}).substr(0, 10));
  });
  std::vector<const health::HostHealth*> hosts;
  for (const health::HostHealth& host : health.hosts) hosts.push_back(&host);
  std::ranges::stable_sort(hosts, std::greater(), [](const health::HostHealth* host) {
    return std::pair(host->status == health::Status::kUnknown ? health::Status::kHealthy : host->status,
                     host->evidence.record.gpu_hours);
  });
  json.objects("hosts", at_most(hosts, kMostHosts), [&](const health::HostHealth* host) {
    write_name(json, "name", host->evidence.name);
    json.field("status", host->status);
    json.field("drain", host->drain);
    html::write_sentences(json, "reasons",
                          host->status >= health::Status::kProbation ? host->reasons : std::vector<std::string>());
    write_sentence(json, "worsening", host->evidence.record.worsening);
    json.key("weeks").array([&] {
      for (std::int64_t number = first; number <= last; ++number) {
        const Week& week = weeks[host->evidence.name][number];
        json.row(week.jobs, week.at_fault, week.gpu_hours);
      }
    });
  });
}

}  // namespace

void write_page(std::ostream& out, const std::vector<JobRecord>& jobs, const health::Health& health,
                const std::map<std::int64_t, std::string>& pages) {
  std::ostringstream text;
  write_text(text, jobs, false);
  std::ostringstream commands;
  health::write_scontrol(commands, health);
  std::vector<std::string> remarks = health.warnings;
  for (const health::CodeFault& fault : health.code_faults) remarks.push_back(describe(fault));
  html::write_page(out, {"nccl-skew: the cluster", text.str(), {"cluster.js"}, [&](JsonWriter& json) {
                           json.field("jobCount", jobs.size());
                           json.field("hostCount", health.hosts.size());
                           json.field("hours", total_of(jobs, &JobRecord::gpu_hours));
                           json.field("commands", commands.str());
                           html::write_sentences(json, "remarks", remarks);
                           write_jobs(json, jobs, pages);
                           write_hosts(json, jobs, health);
                         }});
}

}  // namespace nccl_skew::cluster
