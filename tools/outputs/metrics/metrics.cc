#include "metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "outputs/words/words.h"
#include "text/format.h"

namespace nccl_skew::collect {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

// Of each job, only the worst are given.
constexpr std::size_t kMaxJobs = 32;
constexpr std::size_t kMaxRanks = 64;
constexpr std::size_t kMaxHosts = 64;
constexpr std::size_t kMaxLinks = 32;
constexpr std::size_t kMaxFindings = 16;

double seconds(auto nanoseconds) { return as_real(nanoseconds) / 1e9; }

Labels with(Labels labels, const Labels& more) {
  append(labels, more);
  return labels;
}

class Page {
 public:
  void counter(const char* name, const char* help, Labels labels, double value) {
    add(name, help, MetricType::Counter, std::move(labels)).counter.value = value;
  }
  void gauge(const char* name, const char* help, Labels labels, double value) {
    add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = value;
  }

  // The edges are powers of two in nanoseconds, as our own buckets' are, so every count is exact.
  void histogram(const char* name, const char* help, Labels labels, const Histogram& values) {
    auto& out = add(name, help, MetricType::Histogram, std::move(labels)).histogram;
    out.sample_count = values.count();
    for (const Histogram::Bucket& bucket : values.buckets()) out.sample_sum += seconds(bucket.sum());
    for (Nanos edge = 1 << 10; edge <= 1 << 30; edge *= 4)
      out.bucket.push_back({values.count() - values.count_from(Histogram::bucket_of(edge)), seconds(edge)});
    out.bucket.push_back({values.count(), kInfinity});
  }

  std::string text() && { return prometheus::TextSerializer().Serialize(values_of(std::move(families_))); }

 private:
  ClientMetric& add(const char* name, const char* help, MetricType type, Labels labels) {
    prometheus::MetricFamily& family = families_[name];
    if (family.name.empty()) family = {std::string("nccl_skew_") + name, help, type};
    for (ClientMetric::Label& label : labels) label.value = printable(label.value.substr(0, 300));
    return family.metric.emplace_back(ClientMetric{std::move(labels)});
  }

  std::map<std::string, prometheus::MetricFamily> families_;
};

void add_collector(Page& page, const ServerCounts& counts) {
  page.gauge("streams", "Processes that are connected.", {}, as_real(counts.streams));
  page.gauge("stored_bytes", "Size of the stored traces.", {}, as_real(counts.store.stored_bytes));
  page.counter("chunks_total", "Chunks that were stored.", {}, as_real(counts.store.chunks));
  page.counter("received_bytes_total", "Size of the chunks that were stored.", {},
               as_real(counts.store.received_bytes));
  page.counter("lost_chunks_total", "Chunks that never arrived.", {}, as_real(counts.store.lost_chunks));
  page.counter("repeated_chunks_total", "Chunks that came again and were not stored twice.", {},
               as_real(counts.store.repeated_chunks));
  page.counter("removed_files_total", "Trace files that retention removed.", {}, as_real(counts.store.removed_files));
  for (const auto& [reason, count] : counts.dropped)
    page.counter("dropped_clients_total", "Connections that the collector ended.", {{"reason", reason}},
                 as_real(count));
}

void add_totals(Page& page, const Labels& job, const JobView& view) {
  const JobTotals& totals = view.totals;
  page.gauge("job_running", "1 while the job sends, then 0.", job, view.running ? 1 : 0);
  page.gauge("job_ranks", "Ranks that send.", job, as_real(view.window.job.ranks.size()));
  page.gauge("analysis_lag_seconds", "How far the analysis is behind what has arrived.", job, seconds(view.lag));
  page.gauge("lost_ratio", "The share of the window that the job would gain with everything mended.", job,
             view.window.share_lost(view.window.lost.likely));
  page.counter("collectives_total", "Collectives that were matched.", job, as_real(totals.collectives));
  page.counter("skimmed_total", "Collectives that were counted but not analysed live, for lack of time.", job,
               as_real(totals.skimmed));
  page.counter("incomplete_total", "Collectives that lacked a rank.", job, as_real(totals.incomplete));
  page.counter("late_records_total", "Operations that were stored, but too late for live analysis.", job,
               as_real(totals.late_calls));
  page.counter("dropped_records_total", "Records that the plugin dropped.", job, as_real(view.window.dropped_records));
  for (const auto& [cause, wait] :
       {std::pair("arrival_jitter", totals.waits.arrival_jitter),
        std::pair("network_jitter", totals.waits.network_jitter), std::pair("unresolved", totals.waits.unresolved)})
    page.counter("wait_seconds_total", "Wait, summed over all ranks.", with(job, {{"cause", cause}}), seconds(wait));
}

void add_ranks(Page& page, const Labels& job, const Report& report) {
  const auto skew = [&](Index rank) { return report.ranks[rank].skew.quantile(0.99); };
  for (const Index rank : heaviest(report.ranks.size(), kMaxRanks, skew)) {
    const RankRow& row = report.ranks[rank];
    if (row.skew.count() == 0) continue;
    const Rank& who = report.job.ranks[rank];
    const Labels own = with(job, {{"rank", std::to_string(who.number)}, {"host", report.job.hosts[who.host].name}});
    const char* help = "How long after the first rank it arrived, in the window.";
    page.gauge("arrival_skew_seconds", help, with(own, {{"stat", "p50"}}), seconds(row.skew.quantile(0.5)));
    page.gauge("arrival_skew_seconds", help, with(own, {{"stat", "p99"}}), seconds(skew(rank)));
    page.gauge("caused_wait_seconds", "Wait of others that leads back to this rank, in the window.", own,
               seconds(row.caused));
  }
}

void add_hosts(Page& page, const Labels& job, const Report& report) {
  const auto size = [&](Index host) {
    return std::abs(as_real(report.hosts[host].clock_offset.value_or(Offset{}).estimate));
  };
  for (const Index host : heaviest(report.hosts.size(), kMaxHosts, size)) {
    const auto& offset = report.hosts[host].clock_offset;
    if (!offset || report.hosts.size() < 2) continue;
    const Labels own = with(job, {{"host", report.job.hosts[host].name}});
    page.gauge("clock_offset_seconds", "The host's clock minus the median host's.", own, seconds(offset->estimate));
    page.gauge("clock_bound_seconds", "How far the true offset can be from that estimate.", own,
               seconds(std::max(-offset->error.lower, offset->error.upper)));
  }
}

// Links are chosen by the window, and counted since the start, as a histogram has to be.
void add_links(Page& page, const Labels& job, const JobView& view) {
  const Job& members = view.window.job;
  const std::vector<LinkRow> recent = health::merge_channels(view.window.links);
  const std::vector<LinkRow> all = health::merge_channels(view.links);
  const auto jitter = [&](Index link) { return recent[link].jitter.quantile(0.99); };
  for (const Index link : heaviest(recent.size(), kMaxLinks, jitter)) {
    const LinkRow& row = recent[link];
    const auto total = std::ranges::partition_point(all, [&](const LinkRow& r) { return r.link < row.link; });
    if (total == all.end() || total->link != row.link) continue;
    const Rank& from = members.ranks[row.link.from];
    const Rank& to = members.ranks[row.link.to];
    page.histogram("link_jitter_seconds", "A message's one-way time over the link's fastest for its size.",
                   with(job, {{"from", std::to_string(from.number)},
                              {"to", std::to_string(to.number)},
                              {"from_host", members.hosts[from.host].name},
                              {"to_host", members.hosts[to.host].name},
                              {"nic", row.from_nic}}),
                   total->jitter);
  }
}

void add_findings(Page& page, const Labels& job, const Report& report) {
  for (const Cause cause : {Cause::kArrivalJitter, Cause::kNetworkJitter, Cause::kClockError, Cause::kHang}) {
    const auto count = std::ranges::count(report.findings, cause, &Finding::cause);
    page.gauge("findings", "Findings that go on.", with(job, {{"cause", name_of(cause)}}), as_real(count));
  }
  std::set<std::string> given;
  for (const Finding& finding : report.findings) {
    const std::string id = finding_id(report.job, finding);
    if (given.size() == kMaxFindings || !given.insert(id).second) continue;
    const std::set<Index> hosts = hosts_with(report.job, finding.ranks);
    const Labels own = with(job, {{"id", id},
                                  {"cause", name_of(finding.cause)},
                                  {"kind", name_of(finding.kind)},
                                  {"host", hosts.size() == 1 ? report.job.hosts[*hosts.begin()].name : ""}});
    page.gauge("finding_size_seconds", "The typical delay or offset of a finding that goes on.", own,
               seconds(finding.size));
    page.gauge("finding_lost_ratio", "The share of the window that the job would gain without it.", own,
               report.share_lost(finding.lost.likely));
  }
}

void add_health(Page& page, const health::Health& health) {
  for (const health::HostHealth& host : health.hosts) {
    const Labels own{{"host", host.evidence.name}};
    const health::TrackRecord& record = host.evidence.record;
    page.gauge("host_status", "1, under the host's status.", with(own, {{"status", name_of(host.status)}}), 1);
    if (host.drain) page.gauge("host_drain", "1 for a host that should be drained.", own, 1);
    if (!record.worsening.empty())
      page.gauge("host_worsening", "1 for a host with a GPU that is getting slower.", own, 1);
    if (record.jobs_at_fault == 0) continue;
    page.gauge("host_jobs_at_fault", "Jobs in which it was at fault, since its last repair.", own,
               as_real(record.jobs_at_fault));
    page.gauge("host_lost_gpu_seconds", "What those faults cost.", own, record.gpu_hours * 3600);
  }
}

}  // namespace

std::string metrics_page(const health::Health& health, WallTime now) {
  Page page;
  add_health(page, health);
  page.gauge("health_timestamp_seconds", "When hosts were last judged.", {}, seconds(now.ns));
  return std::move(page).text();
}

std::string metrics_page(const Overview& overview, const health::Health& health, const ServerCounts& counts) {
  Page page;
  add_health(page, health);
  add_collector(page, counts);
  const auto& jobs = overview.jobs;
  const auto weight = [&](Index i) { return jobs[i]->running ? jobs[i]->window.job.ranks.size() : 0; };
  for (const Index i : heaviest(jobs.size(), kMaxJobs, weight)) {
    const Labels job{{"nccl_job", jobs[i]->id}};  // Prometheus keeps `job` for itself
    add_totals(page, job, *jobs[i]);
    add_findings(page, job, jobs[i]->window);
    if (!jobs[i]->running) continue;
    add_ranks(page, job, jobs[i]->window);
    add_hosts(page, job, jobs[i]->window);
    add_links(page, job, *jobs[i]);
  }
  return std::move(page).text();
}

}  // namespace nccl_skew::collect
