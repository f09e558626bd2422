#include "verdict.h"

#include <map>
#include <set>

#include "model/report/thresholds.h"
#include "text/format.h"
#include "text/host_list.h"

namespace nccl_skew::health {
namespace {

using Hosts = std::map<std::string, HostHealth>;

Mark mark(double value, Nanos limit) {
  const double ratio = value / as_real(std::max<Nanos>(limit, 1));
  return {value <= as_real(limit) ? Verdict::kWithin : Verdict::kOutside, to_nanos(value),
          static_cast<int>(to_nanos(100 / (1 + ratio * ratio)))};
}

// Causality first, then a finding, and the daemon only where those leave it open.
void judge_clock(HostHealth& host, Nanos limit) {
  const HostEvidence& seen = host.evidence;
  const double size = std::abs(as_real(seen.offset));
  const double farthest = std::max(-seen.bounds.lower, seen.bounds.upper);
  const double claimed = seen.claimed_bound >= 0 ? as_real(seen.claimed_bound) : std::abs(as_real(seen.claimed_offset));
  const bool named = std::ranges::any_of(
      seen.faults, [](const Fault& fault) { return fault.cause == Cause::kClockError && fault.follows_host; });
  const auto decide = [&](double value, const char* basis) {
    host.clock = mark(value, limit);
    host.clock_basis = basis;
  };
  if (seen.compared && seen.bounds.clearance() > as_real(limit)) {
    decide(std::max(size, seen.bounds.clearance()), "proven");
  } else if (seen.compared && farthest <= as_real(limit)) {
    decide(farthest, "proven");
  } else if (named && size > as_real(limit)) {
    decide(size, "estimated");
  } else if (seen.state == trace::SyncState::kLocked && claimed <= as_real(limit)) {
    decide(claimed, "claimed");
  } else if (seen.state == trace::SyncState::kLocked && std::abs(as_real(seen.claimed_offset)) > as_real(limit)) {
    decide(std::abs(as_real(seen.claimed_offset)), "claimed");
  }
}

void exclude(HostHealth& host, Cause cause, std::string reason) {
  if (host.status != Status::kExcluded) host.cause = cause;
  host.status = Status::kExcluded;
  host.reasons.push_back(std::move(reason));
}

// No program can set a clock wrong. Any other fault of one job is enough only where no job says otherwise.
void apply_own_fault(HostHealth& host, const Fault& fault) {
  const TrackRecord& record = host.evidence.record;
  if (fault.cause == Cause::kClockError || record.convicted() ||
      (record.follows == Follows::kUnknown && !record.contradicted)) {
    exclude(host, fault.cause, fault.summary);
  } else if (record.follows == Follows::kUnknown) {
    host.reasons.push_back(fault.summary);
    if (record.jobs_at_fault > 0) host.reasons.push_back(describe(record));
  }
}

void apply_faults(HostHealth& host, const Limits& limits, std::vector<BadLink>& bad_links) {
  const TrackRecord& record = host.evidence.record;
  if (record.convicted()) exclude(host, record.cause, describe(record));
  for (const Fault& fault : host.evidence.faults) {
    const Nanos tolerated = fault.cause == Cause::kClockError      ? limits.clock
                            : fault.cause == Cause::kNetworkJitter ? limits.jitter
                                                                   : -1;
    if (fault.of_source && !fault.follows_host) host.reasons.push_back(fault.summary);
    if (!fault.of_source && (fault.size <= tolerated || fault.at < record.repaired)) continue;
    if (fault.follows_host) apply_own_fault(host, fault);
    if (fault.other_end.empty()) continue;
    host.reasons.push_back(fault.summary);
    if (host.evidence.name < fault.other_end) bad_links.push_back({host.evidence.name, fault});
  }
}

void exclude_stray_clocks(Hosts& hosts) {
  std::vector<double> sizes;
  for (const auto& [name, host] : hosts) {
    if (host.evidence.compared) sizes.push_back(std::abs(as_real(host.evidence.offset)));
  }
  if (sizes.size() < 3) return;
  const double usual = quantile(sizes, 0.5 + 0.5 / as_real(sizes.size()));
  for (auto& [name, host] : hosts) {
    const bool proven = host.clock.verdict == Verdict::kOutside && host.clock_basis == "proven";
    if (proven && host.status != Status::kExcluded &&
        host.evidence.bounds.clearance() > threshold::kHostStandsOut * usual)
      exclude(host, Cause::kClockError,
              fmt::format("its clock is {} off, unlike the others", format_duration(*host.clock.value)));
  }
}

// A host with bad links to several others answers for them. Jitter alone excludes nobody, since it may cost nothing.
void judge_links(Hosts& hosts, const std::vector<LinkHealth>& links) {
  std::vector<Nanos> values;
  for (const LinkHealth& link : links) {
    if (link.jitter.value) values.push_back(*link.jitter.value);
  }
  const double usual = as_real(median(values));
  const auto stands_out = [&](const LinkHealth& link) {
    // Among few messages the 99th percentile is one stray message, so half of them have to be slow.
    const Nanos size =
        link.evidence.messages >= threshold::kMessagesForTail ? link.evidence.jitter_p99 : link.evidence.jitter_p50;
    return link.jitter.verdict == Verdict::kOutside && as_real(size) > threshold::kHostStandsOut * usual;
  };
  std::map<std::string, std::set<std::string>> bad_peers;
  for (const LinkHealth& link : links) {
    if (!stands_out(link)) continue;
    bad_peers[link.evidence.from_host].insert(link.evidence.to_host);
    bad_peers[link.evidence.to_host].insert(link.evidence.from_host);
  }
  const auto at_fault = [&](const std::string& name) {
    return hosts.contains(name) && std::ranges::any_of(hosts.at(name).evidence.faults, [](const Fault& fault) {
             return fault.cause == Cause::kNetworkJitter && fault.follows_host;
           });
  };
  for (const LinkHealth& link : links) {
    const LinkEvidence& ends = link.evidence;
    for (const auto& [own, other] :
         {std::pair(ends.from_host, ends.to_host), std::pair(ends.to_host, ends.from_host)}) {
      if (!link.jitter.value || !hosts.contains(own)) continue;
      const bool others_fault =
          (bad_peers[other].size() > 1 && bad_peers[own].size() <= 1) || (at_fault(other) && !at_fault(own));
      if (others_fault && link.jitter.verdict == Verdict::kOutside) continue;
      HostHealth& host = hosts.at(own);
      if (link.jitter.value > host.jitter.value) host.jitter = link.jitter;
    }
  }
}

void limit_drains(Hosts& hosts, Health& health) {
  const std::size_t most =
      std::max(static_cast<std::size_t>(health.limits.drained * as_real(hosts.size())), threshold::kFewDrained);
  std::map<Cause, std::vector<HostHealth*>> by_cause;
  for (auto& [name, host] : hosts) {
    if (host.status == Status::kExcluded) by_cause[host.cause].push_back(&host);
  }
  std::vector<HostHealth*> sure;
  for (const auto& [cause, alike] : by_cause) {
    const bool too_many = alike.size() > most;
    if (too_many) {
      health.warnings.push_back(
          fmt::format("{} of the {} hosts have {}. So many faults have one cause, so none is excluded for it: the "
                      "limit is {} at once.",
                      alike.size(), hosts.size(), nccl_skew::name_of(cause), most));
    }
    for (HostHealth* host : alike) {
      if (too_many) host->status = Status::kUnknown;
      if (!too_many && host->evidence.record.sure) sure.push_back(host);
    }
  }
  for (const Index i : heaviest(sure.size(), most, [&](Index one) { return sure[one]->evidence.record.gpu_hours; }))
    sure[i]->drain = true;
  if (sure.size() > most)
    health.warnings.push_back(
        fmt::format("Of {} hosts to drain, only the {} costliest are advised at once.", sure.size(), most));
}

void conclude(HostHealth& host) {
  const TrackRecord& record = host.evidence.record;
  if (host.status == Status::kExcluded) {
    if (record.convicted() && !record.sure)
      host.reasons.emplace_back(
          "that may yet be chance, or one user's code, so run another job on it before you drain it");
    return;
  }
  if (host.clock.verdict == Verdict::kOutside) host.reasons.emplace_back("its clock is outside the limit");
  if (host.jitter.verdict == Verdict::kOutside) host.reasons.emplace_back("a link's jitter is over the limit");
  if (!host.reasons.empty() || record.probation > 0) {
    host.status = host.reasons.empty() ? Status::kProbation : Status::kOutside;
    if (host.status == Status::kOutside) host.reasons.emplace_back("nothing shows that this host is the cause");
    if (record.probation > 0)
      host.reasons.push_back(fmt::format("repaired at {}, and {} will clear it", format_utc(record.repaired),
                                         format_count(record.probation, "more clean job")));
  } else if (host.evidence.job.empty()) {
    host.reasons.emplace_back("no job has been seen on it");
  } else {
    if (host.clock.verdict == Verdict::kUnknown)
      host.reasons.emplace_back("its clock is not bounded closely enough, and no time daemon vouches for it");
    if (host.jitter.verdict == Verdict::kUnknown) host.reasons.emplace_back("too few of its messages were measured");
    if (host.reasons.empty()) host.status = Status::kHealthy;
  }
}

Hosts select(Hosts all, const std::vector<std::string>& wanted) {
  if (wanted.empty()) return all;
  const HostNames known(keys_of(all));
  Hosts chosen;
  for (const std::string& name : wanted) {
    chosen[name] = all[known.spelling_of(name)];
    chosen[name].evidence.name = name;
  }
  return chosen;
}

}  // namespace

const char* name_of(Verdict verdict) { return word_for(verdict, {"unknown", "within", "outside"}); }
const char* name_of(Status status) {
  return word_for(status, {"healthy", "unknown", "probation", "outside", "excluded"});
}

std::string describe(const TrackRecord& record) {
  std::string part = record.follows == Follows::kGpu ? record.gpu_uuid : "it";
  if (record.follows == Follows::kGpu)
    part = (part.empty() ? "a GPU" : part) + (record.gpu_pci.empty() ? "" : " at " + record.gpu_pci);
  return fmt::format("{} is at fault in {} of {}, {} GPU-hours", part, record.jobs_at_fault,
                     format_count(record.jobs_seen, "job"), format_hours(record.gpu_hours));
}

std::string describe(const CodeFault& fault) {
  const std::string whose = fault.user.empty() ? "" : fault.user + "'s ";
  return fmt::format("{} is late wherever it runs, in {} of {}{} jobs. That is the code's doing, and no host's.",
                     fault.rank >= 0 ? fmt::format("Rank {}", fault.rank) : "Some rank", fault.jobs_at_fault, whose,
                     fault.jobs_seen);
}

Health judge(const Evidence& evidence, const Limits& limits, const std::vector<std::string>& wanted) {
  Health health{limits};
  for (const LinkEvidence& link : evidence.links)
    health.links.push_back(
        {link, link.messages < threshold::kFewestMessages ? Mark{} : mark(as_real(link.jitter_p99), limits.jitter)});
  std::ranges::stable_sort(health.links, std::greater(), [](const LinkHealth& one) { return one.jitter.value; });
  Hosts hosts;
  for (const HostEvidence& seen : evidence.hosts) {
    HostHealth& host = hosts[seen.name] = {seen};
    judge_clock(host, limits.clock);
    apply_faults(host, limits, health.bad_links);
  }
  exclude_stray_clocks(hosts);
  judge_links(hosts, health.links);
  limit_drains(hosts, health);
  health.code_faults = evidence.code_faults;
  for (auto& [name, host] : select(std::move(hosts), wanted)) {
    conclude(host);
    health.hosts.push_back(std::move(host));
  }
  return health;
}

}  // namespace nccl_skew::health
