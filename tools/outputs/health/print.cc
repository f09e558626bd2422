#include "print.h"

#include "text/format.h"
#include "text/host_list.h"
#include "text/json_writer.h"
#include "text/table.h"

namespace nccl_skew::health {
namespace {

constexpr std::array kStatuses{Status::kHealthy, Status::kUnknown, Status::kOutside, Status::kExcluded};

std::string score_of(const Mark& mark, const char* unknown) {
  return mark.score ? std::to_string(*mark.score) : unknown;
}
std::string value_of(const Mark& mark) { return mark.value ? format_duration(as_real(*mark.value)) : "unknown"; }

std::string end_of(const std::string& host, std::int64_t rank, const std::string& nic) {
  return fmt::format("{} rank {}{}{}", host, rank, nic.empty() ? "" : " ", nic);
}

void write_mark(JsonWriter& json, const Mark& mark, const char* value) {
  json.field("verdict", name_of(mark.verdict));
  json.field("score", mark.score);
  json.field(value, mark.value);
}

void write_clock(JsonWriter& json, const HostHealth& host) {
  const HostEvidence& seen = host.evidence;
  const auto bound = [&](double value) {
    return seen.compared && std::isfinite(value) ? std::optional(to_nanos(value)) : std::nullopt;
  };
  write_mark(json, host.clock, "error_ns");
  json.text_or_null("basis", host.clock_basis);
  json.key("offset_ns").object([&] {
    json.field("estimate", seen.compared ? std::optional(seen.offset) : std::nullopt);
    json.field("lower", bound(seen.bounds.lower));
    json.field("upper", bound(seen.bounds.upper));
  });
  json.text_or_null("daemon", seen.daemon);
  json.field("daemon_state", trace::name_of(seen.state));
}

void write_host(JsonWriter& json, const HostHealth& host) {
  json.field("host", host.evidence.name);
  json.field("status", name_of(host.status));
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
    list_item(counts,
              fmt::format("{} {}", std::ranges::count(health.hosts, status, &HostHealth::status), name_of(status)));
  }
  write_paragraph(out, "",
                  fmt::format("Within ±{} and under {} of jitter: {}.", format_duration(as_real(health.limits.clock)),
                              format_duration(as_real(health.limits.jitter)), counts));
  if (health.hosts.empty()) return;

  std::vector<const HostHealth*> hosts;
  for (const HostHealth& host : health.hosts) hosts.push_back(&host);
  std::stable_sort(hosts.begin(), hosts.end(), [](const auto* a, const auto* b) { return a->status > b->status; });
  if (!everything) hosts.resize(std::min(hosts.size(), kMostHosts));
  Table table{{"host", "status", "clock basis", "clock error", "score", "jitter p99", "score"}};
  std::vector<std::pair<std::string, std::vector<std::string>>> reasons;  // and the hosts that share each
  for (const HostHealth* host : hosts) {
    table.push_back({host->evidence.name, name_of(host->status), host->clock_basis, value_of(host->clock),
                     score_of(host->clock, "-"), value_of(host->jitter), score_of(host->jitter, "-")});
    std::string reason;
    for (const std::string& part : host->reasons) list_item(reason, part, "; ");
    const auto same = std::find_if(reasons.begin(), reasons.end(), [&](const auto& r) { return r.first == reason; });
    if (!reason.empty())
      (same != reasons.end() ? *same : reasons.emplace_back(reason, 0)).second.push_back(host->evidence.name);
  }
  out << '\n';
  write_table(out, std::move(table), 3);
  if (hosts.size() < health.hosts.size())
    out << fmt::format("and {} more; --all shows them\n", health.hosts.size() - hosts.size());
  if (!reasons.empty()) out << '\n';
  for (const auto& [reason, names] : reasons) write_paragraph(out, "- ", compress_hosts(names) + ": " + reason + ".");
  if (!health.bad_links.empty()) out << '\n';
  for (const auto& [host, fault] : health.bad_links)
    write_paragraph(out, "",
                    fmt::format("Check the link between {} and {}, and drain neither for it.", host, fault.other_end));
  if (health.links.empty()) return;

  table = {{"link from", "to", "messages", "jitter p50", "p99", "score"}};
  for (const LinkHealth& link : health.links) {
    if (!everything && table.size() > kMostLinks) break;
    const LinkEvidence& seen = link.evidence;
    table.push_back({end_of(seen.from_host, seen.from_rank, seen.from_nic),
                     end_of(seen.to_host, seen.to_rank, seen.to_nic), std::to_string(seen.messages),
                     format_duration(as_real(seen.jitter_p50)), value_of(link.jitter), score_of(link.jitter, "-")});
  }
  out << '\n';
  write_table(out, std::move(table), 2);
}

void write_json(std::ostream& out, const Health& health) {
  JsonWriter json(out, 2);
  json.object([&] {
    json.field("schema_version", 1);
    json.key("limits").object([&] {
      json.field("clock_ns", health.limits.clock);
      json.field("jitter_ns", health.limits.jitter);
    });
    for (const Status status : kStatuses) {
      json.key(name_of(status)).array([&] {
        for (const HostHealth& host : health.hosts) {
          if (host.status == status) json.value(host.evidence.name);
        }
      });
    }
    json.objects("hosts", health.hosts, [&](const HostHealth& host) { write_host(json, host); });
    json.objects("bad_links", health.bad_links, [&](const BadLink& link) {
      json.key("hosts").array([&] {
        json.value(link.host);
        json.value(link.fault.other_end);
      });
      json.field("id", link.fault.id);
      json.field("summary", link.fault.summary);
    });
    json.objects("links", health.links, [&](const LinkHealth& link) { write_link(json, link); });
  });
  out << '\n';
}

std::vector<std::string> write_slurm(std::ostream& out, const Health& health) {
  std::vector<std::string> names;
  std::vector<std::string> unsafe;
  for (const HostHealth& host : health.hosts) {
    if (host.status != Status::kExcluded) continue;
    const std::string& name = host.evidence.name;
    is_plain_name(name) && !host.evidence.made_up ? names.push_back(short_name(name)) : unsafe.push_back(name);
  }
  out << compress_hosts(names) << '\n';
  return unsafe;
}

std::vector<std::string> write_kubernetes(std::ostream& out, const Health& health) {
  std::vector<std::string> unsafe;
  for (const HostHealth& host : health.hosts) {
    const std::string& name = host.evidence.name;
    if (!is_plain_name(name) || host.evidence.made_up) {
      unsafe.push_back(name);
      continue;
    }
    // The kubelet names its node after the host, in lower case.
    out << fmt::format("kubectl label node {} --overwrite nccl-skew/health={} nccl-skew/clock={} nccl-skew/jitter={}\n",
                       lower_case(name), name_of(host.status), name_of(host.clock.verdict),
                       name_of(host.jitter.verdict));
  }
  return unsafe;
}

}  // namespace nccl_skew::health
