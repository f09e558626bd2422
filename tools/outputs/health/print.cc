#include "print.h"

#include "commands.h"
#include "text/format.h"
#include "text/host_list.h"
#include "text/json_writer.h"
#include "text/table.h"

namespace nccl_skew::health {
namespace {

std::string score_of(const Mark& mark, const char* unknown) {
  return mark.score ? std::to_string(*mark.score) : unknown;
}
std::string value_of(const Mark& mark) { return mark.value ? format_duration(*mark.value) : "unknown"; }

std::string end_of(const std::string& host, std::int64_t rank, const std::string& nic) {
  return fmt::format("{} rank {}{}{}", host, rank, nic.empty() ? "" : " ", nic);
}

void write_mark(JsonWriter& json, const Mark& mark, const char* value) {
  json.field("verdict", mark.verdict);
  json.field("score", mark.score);
  json.field(value, mark.value);
}

void write_clock(JsonWriter& json, const HostHealth& host) {
  const HostEvidence& seen = host.evidence;
  const auto bound = [&](double value) { return only_if(seen.compared && std::isfinite(value), to_nanos(value)); };
  write_mark(json, host.clock, "error_ns");
  json.text_or_null("basis", host.clock_basis);
  json.key("offset_ns").object([&] {
    json.field("estimate", only_if(seen.compared, seen.offset));
    json.field("lower", bound(seen.bounds.lower));
    json.field("upper", bound(seen.bounds.upper));
  });
  json.text_or_null("daemon", seen.daemon);
  json.field("daemon_state", trace::name_of(seen.state));
}

void write_host(JsonWriter& json, const HostHealth& host) {
  json.field("host", host.evidence.name);
  json.field("status", host.status);
  json.values("reasons", host.reasons);
  json.text_or_null("job", host.evidence.job);
  json.text_or_null("seen", host.evidence.at ? format_utc(host.evidence.at) : "");
  json.key("clock").object([&] { write_clock(json, host); });
  json.key("jitter").object([&] { write_mark(json, host.jitter, "p99_ns"); });
  json.objects("findings", host.evidence.faults, [&](const Fault& fault) {
    json.field("id", fault.id);
    json.field("follows_host", fault.follows_host);
    json.field("summary", fault.summary);
  });
  const TrackRecord& record = host.evidence.record;
  json.field("jobs_seen", record.jobs_seen);
  json.field("jobs_at_fault", record.jobs_at_fault);
  json.field("gpu_hours", record.gpu_hours);
  json.text_or_null("follows", name_of(record.follows));
  json.text_or_null("gpu_uuid", record.gpu_uuid);
  json.text_or_null("gpu_pci", record.gpu_pci);
  json.field("drain", host.drain);
  json.text_or_null("worsening", record.worsening);
  json.text_or_null("repaired", record.repaired ? format_utc(record.repaired) : "");
  json.field("probation_jobs", record.probation);
  json.text_or_null("repair_note", record.repair_note);
}

void write_advice(std::ostream& out, const Health& health) {
  std::vector<std::string> sentences = health.warnings;
  for (const CodeFault& fault : health.code_faults) sentences.push_back(describe(fault));
  for (const HostHealth& host : health.hosts) {
    if (!host.evidence.record.worsening.empty())
      sentences.push_back(fmt::format("On {}, {}.", host.evidence.name, host.evidence.record.worsening));
  }
  for (const auto& [host, fault] : health.bad_links)
    sentences.push_back(
        fmt::format("Check the link between {} and {}, and drain neither for it.", host, fault.other_end));
  if (!sentences.empty()) out << '\n';
  for (const std::string& sentence : sentences) write_paragraph(out, "", sentence);
  if (std::ranges::none_of(health.hosts, &HostHealth::drain)) return;
  out << "\nTo drain, or with --format kubectl:\n";
  write_scontrol(out, health);
}

void write_link(JsonWriter& json, const LinkHealth& link) {
  const LinkEvidence& seen = link.evidence;
  json.field("from_host", seen.from_host);
  json.field("to_host", seen.to_host);
  json.field("from", seen.from_rank);
  json.field("to", seen.to_rank);
  json.text_or_null("from_nic", seen.from_nic);
  json.text_or_null("to_nic", seen.to_nic);
  json.field("messages", seen.messages);
  json.field("p50_ns", seen.jitter_p50);
  write_mark(json, link.jitter, "p99_ns");
}

}  // namespace

void write_text(std::ostream& out, const Health& health, bool everything) {
  constexpr std::size_t kMostHosts = 16;
  constexpr std::size_t kMostLinks = 5;
  std::string counts;
  for (const Status status : kStatuses) {
    const auto count = std::ranges::count(health.hosts, status, &HostHealth::status);
    if (count > 0 || status != Status::kProbation)
      list_item(counts, fmt::format("{} {}{}", count, status == Status::kProbation ? "on " : "", name_of(status)));
  }
  write_paragraph(out, "",
                  fmt::format("Within ±{} and under {} of jitter: {}.", format_duration(health.limits.clock),
                              format_duration(health.limits.jitter), counts));
  if (health.hosts.empty()) return;

  std::vector<const HostHealth*> hosts;
  for (const HostHealth& host : health.hosts) hosts.push_back(&host);
  std::ranges::stable_sort(hosts, std::greater(), [](const auto* one) { return one->status; });
  if (!everything) hosts.resize(std::min(hosts.size(), kMostHosts));
  Table table{{"host", "status", "clock basis", "clock error", "score", "jitter p99", "score", "jobs", "at fault"}};
  std::vector<std::pair<std::string, std::vector<std::string>>> reasons;  // and the hosts that share each
  for (const HostHealth* host : hosts) {
    table.push_back({host->evidence.name, name_of(host->status), host->clock_basis, value_of(host->clock),
                     score_of(host->clock, "-"), value_of(host->jitter), score_of(host->jitter, "-"),
                     std::to_string(host->evidence.record.jobs_seen),
                     std::to_string(host->evidence.record.jobs_at_fault)});
    std::string reason;
    for (const std::string& part : host->reasons) list_item(reason, part, "; ");
    const auto same = std::ranges::find_if(reasons, [&](const auto& r) { return r.first == reason; });
    if (!reason.empty())
      (same != reasons.end() ? *same : reasons.emplace_back(reason, 0)).second.push_back(host->evidence.name);
  }
  out << '\n';
  write_table(out, std::move(table), 3);
  write_rest(out, health.hosts.size() - hosts.size(), "and {} more");
  if (!reasons.empty()) out << '\n';
  for (const auto& [reason, names] : reasons) write_paragraph(out, "- ", compress_hosts(names) + ": " + reason + ".");
  write_advice(out, health);
  if (health.links.empty()) return;

  table = {{"link from", "to", "messages", "jitter p50", "p99", "score"}};
  for (const LinkHealth& link : health.links) {
    if (!everything && table.size() > kMostLinks) break;
    const LinkEvidence& seen = link.evidence;
    table.push_back({end_of(seen.from_host, seen.from_rank, seen.from_nic),
                     end_of(seen.to_host, seen.to_rank, seen.to_nic), std::to_string(seen.messages),
                     format_duration(seen.jitter_p50), value_of(link.jitter), score_of(link.jitter, "-")});
  }
  out << '\n';
  write_table(out, std::move(table), 2);
}

void write_json(std::ostream& out, const Health& health) {
  write_document(out, 2, [&](JsonWriter& json) {
    json.key("limits").object([&] {
      json.field("clock_ns", health.limits.clock);
      json.field("jitter_ns", health.limits.jitter);
      json.field("drained_share", health.limits.drained);
    });
    for (const Status status : kStatuses) {
      json.list(name_of(status), health.hosts, [&](const HostHealth& host) {
        if (host.status == status) json.value(host.evidence.name);
      });
    }
    json.objects("hosts", health.hosts, [&](const HostHealth& host) { write_host(json, host); });
    json.objects("bad_links", health.bad_links, [&](const BadLink& link) {
      json.key("hosts").row(link.host, link.fault.other_end);
      json.field("id", link.fault.id);
      json.field("summary", link.fault.summary);
    });
    json.objects("code_faults", health.code_faults, [&](const CodeFault& fault) {
      json.text_or_null("user", fault.user);
      json.field("rank", only_if(fault.rank >= 0, fault.rank));
      json.field("jobs_seen", fault.jobs_seen);
      json.field("jobs_at_fault", fault.jobs_at_fault);
    });
    json.values("warnings", health.warnings);
    json.objects("links", health.links, [&](const LinkHealth& link) { write_link(json, link); });
  });
}

}  // namespace nccl_skew::health
