#include "evidence.h"

#include <map>
#include <set>
#include <utility>

#include "outputs/words/words.h"
#include "text/format.h"
#include "util/error.h"
#include "util/pack.h"

namespace nccl_skew::health {
namespace {

void add_faults(const Report& report, std::vector<HostEvidence>& hosts) {
  for (const Finding& finding : report.findings) {
    const std::set<Index> named = hosts_with(report.job, finding.ranks);
    Fault fault{finding_id(report.job, finding),       finding.cause,   finding.size,
                may_follow_hosts(report.job, finding), finding.summary, report.utc_at(report.end + report.hung)};
    fault.gpu_hours = report.gpu_hours_lost(finding.lost.likely) / as_real(std::max<std::size_t>(named.size(), 1));
    const bool lone_link = finding.kind == Kind::kLink && named.size() == 2 &&
                           (finding.cause == Cause::kHang || finding.pattern != Pattern::kOneOff);
    for (const Index host : named) {
      if (lone_link) fault.other_end = hosts[host == *named.begin() ? *named.rbegin() : *named.begin()].name;
      hosts[host].faults.push_back(fault);
    }
  }
}

// The median host is zero by definition. It is as certain as the host that is best bounded against it.
void bound_reference(Index reference, std::vector<HostEvidence>& hosts) {
  double tightest = kInfinity;
  for (Index host = 0; host < hosts.size(); ++host) {
    const Interval& bounds = hosts[host].bounds;
    if (host != reference && hosts[host].compared) tightest = std::min(tightest, std::max(-bounds.lower, bounds.upper));
  }
  hosts[reference].bounds = {-tightest, tightest};
}

}  // namespace

const char* name_of(Follows follows) { return word_for(follows, {"", "gpu", "host", "rank", "user"}); }

std::string host_name(const Job& job, Index host) {
  const std::string& name = job.hosts[host].name;
  const std::size_t mark = name.rfind('#');
  return mark != std::string::npos && name.find_first_not_of("0123456789", mark + 1) == std::string::npos
             ? name.substr(0, mark)
             : name;
}

bool may_follow_hosts(const Job& job, const Finding& finding) {
  switch (finding.cause) {
    case Cause::kArrivalJitter:
    case Cause::kNetworkJitter:
      return finding.host_to_drain != kNobody && finding.pattern != Pattern::kOneOff && finding.costly;
    case Cause::kClockError:
      // Of two clocks that disagree, either may be the right one.
      return hosts_of(job, finding).size() == 1 && finding.clock_link != "gpu_timer" &&
             finding.clock_link != "imported";
    default:
      return false;  // a hang's root may as well be the program's
  }
}

std::vector<LinkRow> merge_channels(const std::vector<LinkRow>& rows) {
  std::vector<LinkRow> merged;
  const auto add_name = [](std::string& names, const std::string& name) {
    if (("," + names + ",").find("," + name + ",") == std::string::npos && !name.empty()) list_item(names, name, ",");
  };
  for (const LinkRow& row : rows) {
    if (merged.empty() || merged.back().link.from != row.link.from || merged.back().link.to != row.link.to)
      merged.push_back({{row.link.from, row.link.to, 0}});
    merged.back().one_way.merge(row.one_way);
    merged.back().jitter.merge(row.jitter);
    add_name(merged.back().from_nic, row.from_nic);
    add_name(merged.back().to_nic, row.to_nic);
  }
  return merged;
}

Evidence gather(const Report& report, const std::string& job_id) {
  const Job& job = report.job;
  const WallTime at = report.utc_at(report.end + report.hung);
  Evidence evidence{.began = job.started};
  for (Index host = 0; host < job.hosts.size(); ++host) {
    const HostRow& row = report.hosts[host];
    HostEvidence& own = evidence.hosts.emplace_back(HostEvidence{host_name(job, host), job_id, at});
    own.made_up = job.hosts[host].made_up;
    own.compared = row.clock_offset && job.hosts.size() > 1 && !job.hosts[host].profilers_clock;
    if (own.compared) {
      own.offset = row.clock_offset->estimate;
      own.bounds = row.clock_offset->bounds();
    }
    if (!row.status) continue;
    own.daemon = row.status->daemon;
    own.state = row.status->state;
    own.claimed_offset = row.status->offset_ns;
    own.claimed_bound = row.status->bound_ns;
  }
  if (job.hosts.size() > 1) bound_reference(report.reference_host, evidence.hosts);
  add_faults(report, evidence.hosts);
  for (const LinkRow& row : merge_channels(report.links)) {
    const Rank& from = job.ranks[row.link.from];
    const Rank& to = job.ranks[row.link.to];
    if (from.host == to.host) continue;
    evidence.links.push_back({host_name(job, from.host), host_name(job, to.host), from.number, to.number, row.from_nic,
                              row.to_nic, at, row.jitter.count(), row.jitter.quantile(0.5), row.jitter.quantile(0.99)});
  }
  return evidence;
}

// Jobs that share a host at the same time each have their say, so that a quiet one does not hide the other's fault.
void Evidence::update(Evidence newer) {
  const std::set<std::string> renewed = to_set(newer.hosts, &HostEvidence::name);
  const auto ends = [](const LinkEvidence& l) { return std::tuple(l.from_host, l.to_host, l.from_rank, l.to_rank); };
  const auto measured = to_set(newer.links, ends);
  std::erase_if(links, [&](const LinkEvidence& link) {
    return measured.contains(ends(link)) ||
           (link.at < newer.began && renewed.contains(link.from_host) && renewed.contains(link.to_host));
  });
  append(links, newer.links);

  std::map<std::string, HostEvidence> by_name;
  for (HostEvidence& host : hosts) by_name[host.name] = std::move(host);
  for (HostEvidence& host : newer.hosts) {
    HostEvidence& known = by_name[host.name];
    host.record = known.record;
    const bool concurrent = known.at && known.at >= newer.began;
    for (const Fault& fault : known.faults) {
      const bool repeated = known.job == host.job && contains(host.faults, fault.id, &Fault::id);
      if (fault.at >= newer.began && !repeated) host.faults.push_back(fault);
    }
    if (concurrent && known.compared && !host.compared) {
      known.faults = std::move(host.faults);
    } else {
      known = std::move(host);
    }
  }
  hosts = values_of(std::move(by_name));
}

std::string encode(Evidence evidence) {
  std::string bytes;
  packing::Writer writer{bytes};
  packing::carry(writer, evidence);
  return bytes;
}

Evidence decode(std::string_view bytes) {
  packing::Reader reader{bytes};
  Evidence evidence;
  packing::carry(reader, evidence);
  for (const HostEvidence& host : evidence.hosts) {
    if (host.state > trace::SyncState::kHoldover || host.record.follows > Follows::kUser)
      throw Error("the collector's answer is from another version");
  }
  return evidence;
}

}  // namespace nccl_skew::health
