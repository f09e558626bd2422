// Writes the page's data, which assets/report.js draws. Every list has a limit, so the page's size has one too.
#include "report_page.h"

#include <sstream>

#include "heat_map.h"
#include "offset_history.h"
#include "outputs/text/text.h"
#include "outputs/words/words.h"
#include "pace_data.h"
#include "page.h"
#include "text/format.h"
#include "worst.h"

namespace nccl_skew::html {

struct ReportPage::Seen {
  const Options options;
  HeatMap heat_map;
  WorstOperations worst;
  OffsetHistory offsets;
};

namespace {

using Stalls = std::vector<const WorstOperations::Stall*>;

constexpr std::size_t kMaxFindings = 100;
constexpr std::size_t kMaxRanks = 4096;
constexpr std::size_t kMaxHosts = 4096;
constexpr std::size_t kMaxHistories = 32;
constexpr std::size_t kMaxCommunicators = 200;
constexpr std::size_t kMaxLinks = 60;
constexpr std::size_t kMaxPorts = 16;
constexpr std::size_t kMaxStuck = 4096;

void write_job(JsonWriter& json, const Report& report) {
  const Job& job = report.job;
  write_name(json, "id", job.id);
  json.text_or_null("started", job.started ? format_utc(report.utc_at(report.begin)) : "");
  write_sentence(json, "calm", verdict_without_findings(report));
  json.field("ranks", job.ranks.size());
  json.field("hosts", job.hosts.size());
  json.field("begin", report.begin);
  json.field("end", report.end);
  json.field("imported", !report.sees.gpu_timers);
  json.field("collectives", report.collectives);
  json.field("measured", report.measured);
  write_sentence(json, "bursts", describe_bursts(report));
  json.field("incomplete", report.incomplete);
  json.field("dropped", report.dropped_records);
  write_sentence(json, "skipped", describe(report.skipped));
  json.field("missing", job.missing_ranks.size());
  json.field("links", report.links.size());
  json.field("findings", report.findings.size());
  json.field("lost", only_if(report.priced(), report.share_lost(report.lost.likely)));
  write_sentence(json, "cost", describe_job_cost(report));
  write_sentence(json, "unseen", describe_blind_spot(report));
  json.field("share", report.share_of_run(report.waits.total()));
  json.field("arrival_jitter", report.waits.arrival_jitter);
  json.field("network_jitter", report.waits.network_jitter);
  json.field("unresolved", report.waits.unresolved);
  json.field("hang", report.waits.hang);
  json.field("startup", report.startup_wait);
  json.field("falseSkew", report.false_skew);
  json.field("tolerance", report.options.clock_tolerance);
  write_sentence(json, "clocks", report.clock_summary);
  write_name(json, "reference", job.hosts[report.reference_host].name);
  json.key("setAside").object([&] {
    for (std::size_t flaw = 1; flaw < report.set_aside.size(); ++flaw) {
      if (report.set_aside[flaw] > 0) json.field(name_of(static_cast<Flaw>(flaw)), report.set_aside[flaw]);
    }
  });
  write_sentences(json, "warnings", report.warnings);
}

// As [first, last] runs of numbers.
void write_runs(JsonWriter& json, const Job& job, const std::vector<Index>& ranks) {
  constexpr int kMaxRuns = 512;
  std::vector<std::int64_t> numbers = numbers_of(job, ranks);
  std::ranges::sort(numbers);
  int runs = 0;
  for (std::size_t first = 0, last = 0; first < numbers.size() && runs++ < kMaxRuns; first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] <= numbers[last] + 1) ++last;
    json.row(numbers[first], numbers[last]);
  }
}

void write_stuck(JsonWriter& json, const Job& job, const StuckRank& stuck) {
  json.row(job.ranks[stuck.rank].number, job.ranks[stuck.rank].host, name_of(stuck.state),
           job.communicators[stuck.communicator].forming ? kForming : operation_name(stuck.function, stuck.sequence),
           clipped(communicator_name(job, stuck.communicator), 32), stuck.bytes, rank_number(job, stuck.waits_for));
}

void write_finding(JsonWriter& json, const Report& report, const Finding& finding, const Stalls& stalls,
                   const std::vector<Index>& links) {
  const Job& job = report.job;
  json.field("cause", finding.cause);
  json.field("proven", finding.proven);
  write_sentence(json, "summary", finding.summary);
  write_sentence(json, "advice", finding.advice);
  write_sentences(json, "context", finding.context);
  json.field("begin", finding.begin);
  json.field("end", finding.end);
  json.field("lost", report.share_lost(finding.lost.likely));
  write_sentence(json, "cost", describe_cost(report, finding));
  write_sentence(json, "unseen", finding.blames_unseen() ? describe_unseen(report.job) : "");
  json.field("wait", finding.wait);
  json.field("share", report.share_of_run(finding.wait));
  json.field("falseSkew", finding.false_skew);
  json.list("ports", at_most(finding.ports, kMaxPorts), [&](const PortBlame& port) {
    json.row(clipped(port.switch_name, 64), clipped(port.interface, 64), clipped(port.queue, 64),
             clipped(port.peer, 64), name_of(port.cause), confidence_of(port.proven));
  });
  json.key("ranks").array([&] { write_runs(json, job, finding.ranks); });
  json.values("chain", finding.chain, [&](Index rank) { return rank_number(job, rank); });
  json.list("stuck", at_most(finding.stuck, &finding == &report.findings.front() ? kMaxStuck : 64),
            [&](const StuckRank& stuck) { write_stuck(json, job, stuck); });
  const bool placed = !finding.ranks.empty() && finding.ranks.front() != kNobody;
  json.field("host", placed ? std::optional(job.ranks[finding.ranks.front()].host) : std::nullopt);
  const auto stall = std::ranges::find_if(stalls, [&](auto* one) { return WorstOperations::shows(*one, finding); });
  json.field("stall", only_if(stall != stalls.end(), stall - stalls.begin()));
  json.values("links",
              indices(links.size(), [&](Index i) { return contains(finding.links, report.links[links[i]].link); }));
}

// [lower edge, upper edge, count], by half octave.
void write_histogram(JsonWriter& json, std::string_view key, const Histogram& values) {
  constexpr int kStep = Histogram::kPerOctave / 2;
  std::map<int, std::uint64_t> counts;
  for (const Histogram::Bucket& bucket : values.buckets())
    counts[std::max<int>(bucket.index, 0) / kStep] += bucket.count;
  json.list(key, counts, [&](const auto& bin) {
    json.row(Histogram::lower_edge(bin.first * kStep), Histogram::lower_edge((bin.first + 1) * kStep), bin.second);
  });
}

void write_link(JsonWriter& json, const Job& job, const LinkRow& row) {
  json.field("from", job.ranks[row.link.from].number);
  json.field("to", job.ranks[row.link.to].number);
  json.field("channel", row.link.channel);
  write_name(json, "fromHost", job.host_of(row.link.from).name);
  write_name(json, "toHost", job.host_of(row.link.to).name);
  write_name(json, "fromNic", row.from_nic);
  write_name(json, "toNic", row.to_nic);
  json.field("samples", row.one_way.count());
  json.field("oneWay", row.one_way.percentile(0.5));
  json.field("p50", row.jitter.percentile(0.5));
  json.field("p99", row.jitter.percentile(0.99));
  write_histogram(json, "jitter", row.jitter);
}

std::vector<Index> choose_links(const Report& report) {
  std::set<Link> named;
  for (const Finding& finding : report.findings) named.insert(finding.links.begin(), finding.links.end());
  return heaviest(report.links.size(), kMaxLinks, [&](Index i) {
    const LinkRow& row = report.links[i];
    return std::max(as_real(row.jitter.quantile(0.99)), 0.0) + (named.contains(row.link) ? 1e15 : 0);
  });
}

void write_switches(JsonWriter& json, const Report& report) {
  const auto& rows = report.switches;
  const auto weight = [&](Index i) { return rows[i].slow.size(); };
  json.list("switches", heaviest(rows.size(), kMaxLinks, weight),
            [&](Index i) { json.row(clipped(rows[i].name, 64), rows[i].links, rows[i].slow.size()); });
}

void write_fabric(JsonWriter& json, const Report& report) {
  const FabricMap& map = report.fabric;
  json.objects("nodes", map.nodes, [&](const FabricMap::Node& node) {
    json.field("name", clipped(node.name, 64));
    json.field("level", node.level);
    json.field("guilty", node.guilty);
  });
  json.objects("cables", map.cables, [&](const FabricMap::Cable& cable) {
    json.field("lower", cable.lower);
    json.field("upper", cable.upper);
    json.field("light", std::array{"dark", "on-the-way", "guilty"}.at(cable.light));
    json.field("label", clipped(cable.label, 64));
  });
  json.field("leftOut", map.left_out);
}

void write_hosts(JsonWriter& json, const Report& report, const OffsetHistory& history) {
  const Job& job = report.job;
  std::set<Index> blamed;
  for (const Finding& finding : report.findings) {
    if (finding.cause == Cause::kClockError && !finding.ranks.empty()) blamed.insert(job.ranks[finding.ranks[0]].host);
  }
  const auto weight = [&](Index host) { return history.farthest(host) + (blamed.contains(host) ? 1e19 : 0); };
  std::size_t written = 0;
  json.objects("hosts", heaviest(job.hosts.size(), kMaxHosts, weight), [&](Index host) {
    json.field("index", host);
    json.field("name", clipped(job.hosts[host].name, 64));
    if (const auto& offset = report.hosts[host].clock_offset) {
      json.field("offset", offset->estimate);
      json.field("lower", offset->bounds().lower);
      json.field("upper", offset->bounds().upper);
    }
    if (blamed.contains(host)) json.field("blamed", true);
    if (written++ >= kMaxHistories) return;
    json.field("clock", !report.sees.gpu_timers                                 ? "imported clock"
                        : report.hosts[host].source == trace::ClockSource::kPhc ? "PHC"
                                                                                : "system clock");
    json.key("history").array([&] { history.write(json, host); });
  });
}

// Rows are arrays, as there are thousands.
void write_ranks(JsonWriter& json, const Report& report) {
  const auto weight = [&](Index i) { return report.options.wants_rank(i) ? as_real(report.ranks[i].caused) : -1; };
  json.list("ranks", heaviest(report.ranks.size(), kMaxRanks, weight), [&](Index rank) {
    const RankRow& row = report.ranks[rank];
    json.row(report.job.ranks[rank].number, report.job.ranks[rank].host, row.skew.percentile(0.5),
             row.skew.percentile(0.99), row.last, row.waits.total(), row.caused);
  });
}

void write_communicators(JsonWriter& json, const Report& report) {
  const auto& rows = report.communicators;
  const auto weight = [&](Index i) {
    return rows[i].collectives + rows[i].incomplete > 0 ? as_real(rows[i].waits.total()) : -1;
  };
  json.list("communicators", heaviest(rows.size(), kMaxCommunicators, weight), [&](Index i) {
    json.row(clipped(describe_communicator(report.job, i), 160), rows[i].collectives, rows[i].incomplete,
             rows[i].skew.percentile(0.5), rows[i].skew.percentile(0.99), rows[i].waits.total());
  });
}

}  // namespace

ReportPage::ReportPage(const Job& job, const Options& options)
    : seen_(new Seen{options, HeatMap(job, options), {}, OffsetHistory(job.hosts.size())}) {}

ReportPage::~ReportPage() = default;

void ReportPage::observe(const Segment& segment, const Alignment& alignment) {
  for (const Operation& operation : segment.operations) {
    if (!seen_->options.wants(operation)) continue;
    seen_->heat_map.add(operation, alignment);
    seen_->worst.add(operation, alignment);
  }
  seen_->offsets.add(alignment, seen_->options.from, seen_->options.to);
}

void ReportPage::write(std::ostream& out, const Report& report) const {
  std::ostringstream text;
  write_text(text, report, false);
  const std::string plain = text.str();
  const Stalls stalls = seen_->worst.choose(report);
  const std::vector<Index> links = choose_links(report);
  const auto members = [&](JsonWriter& json) {
    json.key("job").object([&] { write_job(json, report); });
    json.field("text", plain);
    json.key("pace").object([&] { write_pace(json, report); });
    json.objects("findings", at_most(report.findings, kMaxFindings),
                 [&](const Finding& finding) { write_finding(json, report, finding, stalls, links); });
    json.key("heat").object([&] { seen_->heat_map.write(json, report.steps ? report.steps->median : 0); });
    json.objects("stalls", stalls, [&](const auto* stall) { WorstOperations::write(json, report.job, *stall); });
    json.objects("links", links, [&](Index i) { write_link(json, report.job, report.links[i]); });
    write_switches(json, report);
    json.key("fabric").object([&] { write_fabric(json, report); });
    write_hosts(json, report, seen_->offsets);
    write_ranks(json, report);
    write_communicators(json, report);
  };
  write_page(out, {"nccl-skew: job " + report.job.id,
                   plain,
                   {"heat_map.js", "arrivals.js", "links.js", "fabric.js", "hosts.js", "pace.js", "report.js"},
                   members});
}

}  // namespace nccl_skew::html
