// The fields are a promise to users' scripts: add to them, and never rename or remove one.

#include "json.h"
#include "outputs/words/words.h"
#include "pace.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

void write_offset(JsonWriter& json, std::string_view name, const std::optional<Offset>& offset) {
  const auto bound = [&](double error) {
    return offset && std::isfinite(error) ? std::optional(Total{offset->estimate} + to_nanos(error)) : std::nullopt;
  };
  json.key(name).object([&] {
    json.field("estimate", offset ? std::optional(offset->estimate) : std::nullopt);
    json.field("lower", bound(offset ? std::min(std::floor(offset->error.lower), 0.0) : 0));
    json.field("upper", bound(offset ? std::max(std::ceil(offset->error.upper), 0.0) : 0));
  });
}

void write_percentiles(JsonWriter& json, std::string_view name, const Histogram& values) {
  json.key(name).object([&] {
    json.field("p50", values.percentile(0.5));
    json.field("p99", values.percentile(0.99));
    json.field("max", only_if(values.count() > 0, values.max()));
  });
}

void write_waits(JsonWriter& json, const Waits& waits) {
  json.key("wait_ns").object([&] {
    json.field("total", waits.total());
    json.field("arrival_jitter", waits.arrival_jitter);
    json.field("network_jitter", waits.network_jitter);
    json.field("unresolved", waits.unresolved);
    if (waits.hang > 0) json.field("hang", waits.hang);
  });
}

void write_ranks(JsonWriter& json, std::string_view name, const Job& job, const std::vector<Index>& ranks) {
  json.values(name, ranks, [&](Index rank) { return rank_number(job, rank); });
}

void write_link_ends(JsonWriter& json, const Report& report, const Link& link) {
  const Job& job = report.job;
  const LinkRow* row = report.find_link(link);
  json.field("from", job.ranks[link.from].number);
  json.field("to", job.ranks[link.to].number);
  json.field("channel", link.channel);
  json.text_or_null("from_nic", row != nullptr ? row->from_nic : "");
  json.text_or_null("to_nic", row != nullptr ? row->to_nic : "");
}

void write_port(JsonWriter& json, const Report& report, const PortBlame& port) {
  json.field("switch", port.switch_name);
  json.field("interface", port.interface);
  json.text_or_null("queue", port.queue);
  json.text_or_null("peer", port.peer);
  json.text_or_null("peer_interface", port.peer_interface);
  json.field("cause", port.cause);
  json.field("confidence", confidence_of(port.proven));
  json.field("begin_ns", std::max(port.begin, report.begin));
  json.field("end_ns", std::min(port.end, report.end));
  json.objects("links", port.links, [&](const Link& link) {
    write_link_ends(json, report, link);
    const LinkRow* row = report.find_link(link);
    json.objects("connections", row != nullptr ? row->connections : std::vector<trace::Connection>(),
                 [&](const trace::Connection& connection) {
                   json.field("from_address", connection.address);
                   json.field("from_port", connection.port);
                   json.field("to_address", connection.peer_address);
                   json.field("to_port", connection.peer_port);
                 });
    json.objects("queue_pairs", row != nullptr ? row->queue_pairs : std::vector<RdmaConnection>(),
                 [&](const RdmaConnection& pair) {
                   json.field("from_device", pair.from.device);
                   json.field("from_port", pair.from.port);
                   json.field("from_number", pair.from.number);
                   json.field("to_device", pair.to.device);
                   json.field("to_port", pair.to.port);
                   json.field("to_number", pair.to.number);
                   json.field("ambiguous", pair.ambiguous);
                 });
  });
  json.key("evidence").object([&] {
    const PortBlame::Evidence& seen = port.evidence;
    const auto count = [&](std::string_view name, std::optional<double> value) {
      json.field(name, value ? std::optional(to_nanos(*value)) : std::nullopt);
    };
    json.field("summary", port.summary);
    json.field("slowness", seen.slowness);
    json.field("timed", seen.timed);
    count("peak_queue_bytes", seen.peak_queue_bytes);
    count("discards", seen.discards);
    count("errors", seen.errors);
    count("ecn_marks", seen.ecn_marks);
    count("pauses", seen.pauses);
    count("octets", seen.octets);
    count("job_octets", seen.job_octets);
    count("spare_octets", seen.spare_octets);
  });
}

void write_lost(JsonWriter& json, const Report& report, const LostTime& lost) {
  const auto field = [&](std::string_view name, auto value) {
    report.priced() ? json.field(name, value) : json.key(name).null();
  };
  field("lost_ns", to_nanos(lost.likely));
  field("lost_share", report.share_lost(lost.likely));
  field("lost_share_lower", report.share_lost(lost.lower));
  field("lost_share_upper", report.share_lost(lost.upper));
  const double hours = report.gpu_hours_lost(lost.likely);
  const auto& price = report.options.price_per_gpu_hour;
  field("gpu_hours", hours);
  field("cost", price ? std::optional(*price * hours) : std::nullopt);
}

void write_job(JsonWriter& json, const Report& report) {
  const Job& job = report.job;
  json.field("id", job.id);
  write_submitter(json, job.submitter);
  json.field("ranks", job.ranks.size());
  json.field("hosts", job.hosts.size());
  json.field("collectives", report.collectives);
  json.field("incomplete", report.incomplete);
  json.field("dropped_records", report.dropped_records);
  json.field("measured", report.measured);
  json.field("stamped_share", report.stamped_share());
  write_skipped(json, report.skipped);
  json.values("missing_ranks", job.missing_ranks);
  write_lost(json, report, report.lost);
  json.field("unevenness_share", report.share_lost(report.uneven));
  json.field("rank0_chores_share", report.share_lost(report.chores));
  json.key("set_aside").object([&] {
    for (std::size_t flaw = 1; flaw < report.set_aside.size(); ++flaw)
      json.field(name_of(static_cast<Flaw>(flaw)), report.set_aside[flaw]);
  });
  json.field("started_utc_ns", job.started);
  json.field("begin_ns", report.begin);
  json.field("end_ns", report.end);
  const int version = job.ranks.front().nccl_version;
  json.field("nccl_version", only_if(version != 0, version));
  json.text_or_null("outside_nccl", report.unseen);
  json.objects("detail", job.detail, [&](const Stretch& stretch) {
    json.field("begin_ns", std::max<Nanos>(stretch.begin, 0));
    json.field("end_ns", std::min(stretch.end, std::max(report.last_heard.value_or(report.end), stretch.begin)));
  });
  json.key("settings").object([&] {
    for (const trace::Setting& setting : job.settings) json.field(setting.name, setting.value);
  });
}

void write_rank(JsonWriter& json, const Report& report, Index index) {
  const Rank& rank = report.job.ranks[index];
  const RankRow& row = report.ranks[index];
  json.field("rank", rank.number);
  json.field("host", report.job.hosts[rank.host].name);
  write_percentiles(json, "arrival_skew_ns", row.skew);
  write_offset(json, "gpu_timer_offset_ns", row.timer_offset);
  write_offset(json, "clock_offset_ns", report.hosts[rank.host].clock_offset);
  json.field("gpu_timer_offset_at_ns", only_if(bool(row.timer_offset), row.timer_offset_at.ns));
  write_waits(json, row.waits);
  json.field("caused_wait_ns", row.caused);
  json.field("times_last", row.last);
  json.field("pid", only_if(rank.pid != 0, rank.pid));
  json.text_or_null("gpu_uuid", rank.gpu_uuid);
  json.text_or_null("gpu_pci", rank.gpu_pci);
}

void write_status(JsonWriter& json, const trace::SyncStatus& status) {
  const auto claimed = [&](Nanos value) { return only_if(!status.daemon.empty(), value); };
  json.text_or_null("device", status.device);
  json.text_or_null("nic", status.nic);
  json.field("phc", status.phc);
  json.text_or_null("method", status.method);
  json.text_or_null("daemon", status.daemon);
  json.field("state", status.state);
  json.field("timescale", status.timescale);
  json.field("offset_ns", claimed(status.offset_ns));
  json.field("path_delay_ns", claimed(status.path_delay_ns));
  json.field("bound_ns", only_if(status.bound_ns >= 0, status.bound_ns));
  json.text_or_null("grandmaster", status.grandmaster);
  json.text_or_null("problem", status.problem);
}

void write_nic(JsonWriter& json, const NicRow& nic) {
  json.field("name", nic.name);
  json.text_or_null("pci", nic.pci);
  json.text_or_null("network", nic.network);
  json.field("speed_mbps", only_if(nic.speed_mbps > 0, nic.speed_mbps));
  const auto write_traffic = [&](std::string_view name, const NicRow::Traffic& traffic) {
    json.key(name).object([&] {
      json.field("messages", traffic.messages);
      json.field("bytes", traffic.bytes);
      json.field("mean_ns", traffic.messages > 0 ? std::optional(traffic.time / traffic.messages) : std::nullopt);
      json.field("max_ns", only_if(traffic.messages > 0, traffic.longest));
    });
  };
  write_traffic("sent", nic.sent);
  write_traffic("received", nic.received);
}

void write_host(JsonWriter& json, const Report& report, Index index) {
  const HostRow& row = report.hosts[index];
  json.field("host", report.job.hosts[index].name);
  json.field("clock", !report.sees.gpu_timers ? "imported" : row.source == trace::ClockSource::kPhc ? "phc" : "system");
  write_offset(json, "clock_offset_ns", row.clock_offset);
  json.field("false_skew_ns", row.false_skew);
  json.object_or_null("status", row.status, [&](const trace::SyncStatus& status) { write_status(json, status); });
  json.objects("nics", row.nics, [&](const NicRow& nic) { write_nic(json, nic); });
}

void write_communicator(JsonWriter& json, const Report& report, Index index) {
  const Communicator& communicator = report.job.communicators[index];
  const CommunicatorRow& row = report.communicators[index];
  json.field("id", format_id(communicator.id));
  json.text_or_null("name", communicator.name);
  write_ranks(json, "ranks", report.job, communicator.members);
  json.field("collectives", row.collectives);
  json.field("incomplete", row.incomplete);
  write_percentiles(json, "arrival_skew_ns", row.skew);
  write_waits(json, row.waits);
  json.field("description", describe_communicator(report.job, index));
  write_bandwidth(json, "bus_bandwidth", row.bus_bandwidth);
  json.text_or_null("algorithm", row.algorithm);
  json.field("end_ns", row.ended);
  json.text_or_null("label", communicator.label);
  json.text_or_null("role", name_of(communicator.role));
  json.field("role_inferred", communicator.role_inferred);
}

void write_link(JsonWriter& json, const Report& report, const LinkRow& row) {
  write_link_ends(json, report, row.link);
  json.field("samples", row.one_way.count());
  write_percentiles(json, "one_way_ns", row.one_way);
  write_percentiles(json, "jitter_ns", row.jitter);
  write_bandwidth(json, "bandwidth", row.bandwidth);
  // By octave, to keep a large job's report small.
  json.key("jitter_histogram").array([&] {
    const int last = Histogram::bucket_of(row.jitter.max());
    for (int bucket = 0; bucket <= last; bucket += Histogram::kPerOctave) {
      const std::uint64_t count = row.jitter.count_from(bucket) - row.jitter.count_from(bucket + Histogram::kPerOctave);
      if (count == 0) continue;
      json.object([&] {
        json.field("from_ns", Histogram::lower_edge(bucket));
        json.field("count", count);
      });
    }
  });
}

void write_stuck(JsonWriter& json, const Job& job, const StuckRank& stuck) {
  json.field("rank", job.ranks[stuck.rank].number);
  json.field("state", stuck.state);
  json.field("communicator", format_id(job.communicators[stuck.communicator].id));
  json.field("function", job.communicators[stuck.communicator].forming ? kForming : name_of(stuck.function));
  json.field("sequence", stuck.sequence);
  json.field("bytes", stuck.bytes);
  json.field("waits_for", rank_number(job, stuck.waits_for));
}

void write_switch(JsonWriter& json, const Report& report, const SwitchRow& row) {
  json.field("name", row.name);
  json.field("links", row.links);
  json.objects("slow_links", row.slow, [&](const Link& link) { write_link_ends(json, report, link); });
}

void write_json_members(JsonWriter& json, const Report& report) {
  const Options& options = report.options;
  const auto wants_rank = [&](Index i) { return options.wants_rank(i); };
  const auto wants_communicator = [&](Index i) { return options.wants_communicator(i); };
  json.key("job").object([&] { write_job(json, report); });
  write_waits(json, report.waits);
  json.field("false_skew_ns", report.false_skew);
  json.field("startup_wait_ns", report.startup_wait);
  json.objects("findings", report.findings, [&](const Finding& finding) { write_finding(json, report, finding); });
  json.values("warnings", report.warnings);
  json.key("clocks").object([&] {
    json.field("summary", report.clock_summary);
    json.field("reference_host", report.job.hosts[report.reference_host].name);
  });
  json.objects("ranks", indices(report.ranks.size(), wants_rank), [&](Index i) { write_rank(json, report, i); });
  Index host = 0;
  json.objects("hosts", report.hosts, [&](const HostRow&) { write_host(json, report, host++); });
  json.objects("communicators", indices(report.communicators.size(), wants_communicator),
               [&](Index i) { write_communicator(json, report, i); });
  json.objects("links", report.links, [&](const LinkRow& row) { write_link(json, report, row); });
  json.objects("switches", report.switches, [&](const SwitchRow& row) { write_switch(json, report, row); });
  write_pace_members(json, report);
}

}  // namespace

void write_finding(JsonWriter& json, const Report& report, const Finding& finding) {
  const Job& job = report.job;
  json.field("id", finding_id(job, finding));
  json.field("cause", finding.cause);
  json.field("confidence", confidence_of(finding.proven));
  if (finding.ranks.empty()) {
    json.values("ranks", finding.blames_unseen() ? job.missing_ranks : finding.absent);
  } else {
    write_ranks(json, "ranks", job, finding.ranks);
  }
  json.objects("links", finding.links, [&](const Link& link) { write_link_ends(json, report, link); });
  json.text_or_null("origin", name_of(finding.origin));
  json.text_or_null("clock_link", finding.clock_link);
  json.field("begin_ns", finding.begin);
  json.field("end_ns", finding.end);
  json.field("size_ns", finding.size);
  json.field("wait_ns", finding.wait);
  json.field("summary", finding.summary);
  json.field("advice", finding.advice);
  json.values("context", finding.context);
  json.field("kind", finding.kind);
  json.field("pattern", finding.pattern);
  json.field("period", only_if(finding.period > 0, finding.period));
  json.field("occurrences", only_if(finding.occurrences > 0, finding.occurrences));
  write_ranks(json, "chain", job, finding.chain);
  json.text_or_null("communicator",
                    finding.communicator == kNobody ? "" : format_id(job.communicators[finding.communicator].id));
  json.field("false_skew_ns", finding.false_skew);
  write_lost(json, report, finding.lost);
  json.field("share_of_run", std::min(report.share_of_run(finding.wait), 1.0));
  json.field("begin_utc_ns", report.utc_at(finding.begin));
  json.field("end_utc_ns", report.utc_at(finding.end));
  json.field("first_step", finding.first_step);
  json.text_or_null("host_cause", name_of(finding.host_cause));
  const Index group = finding.place.group;
  json.text_or_null("group", group == kNobody                         ? ""
                             : job.communicators[group].label.empty() ? communicator_name(job, group)
                                                                      : job.communicators[group].label);
  json.field("step", finding.place.step);
  json.text_or_null("phase", finding.place.phase);
  json.objects("ports", finding.ports, [&](const PortBlame& port) { write_port(json, report, port); });
  json.values("hosts", hosts_of(job, finding));
  json.objects("gpus", gpus_of(finding), [&](Index index) {
    const Rank& rank = job.ranks[index];
    json.field("rank", rank.number);
    json.field("host", job.hosts[rank.host].name);
    json.text_or_null("uuid", rank.gpu_uuid);
    json.text_or_null("pci", rank.gpu_pci);
  });
  json.objects("states", finding.stuck, [&](const StuckRank& stuck) { write_stuck(json, job, stuck); });
}

void write_submitter(JsonWriter& json, const Submitter& submitter) {
  json.text_or_null("user", submitter.user);
  json.text_or_null("account", submitter.account);
  json.text_or_null("partition", submitter.partition);
  json.text_or_null("namespace", submitter.pod_namespace);
}

void write_skipped(JsonWriter& json, const Skipped& skipped) {
  json.key("skipped").object([&] {
    for (std::size_t i = 0; i < skipped.counts.size(); ++i)
      json.field(name_of(static_cast<Skip>(i)), skipped.counts[i]);
  });
}

void write_json(std::ostream& out, const Report& report) {
  write_document(out, 2, [&](JsonWriter& json) { write_json_members(json, report); });
}

}  // namespace nccl_skew
