#include "network.h"

#include <set>

#include "diagnose/outliers/outliers.h"
#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

using Suspects = std::vector<const Suspect*>;

const Link& link_of(const Suspect* suspect) { return suspect->accounts.front()->link; }

double share_of_run(const Suspect& suspect, const Report& report) {
  return as_real(suspect.outlier.size) * as_real(suspect.outlier.count) /
         (as_real(report.covered()) * report.stamped_share());
}

std::string describe_link(const Job& job, const Link& link) {
  return fmt::format("{} to {}", describe_rank(job, link.from), describe_rank(job, link.to));
}

// Busy hosts delay every link's messages now and then. Far out in that tail, a link whose noise is only a little wider
// exceeds a threshold many times as often. So it is set against what sound links add as rarely, unless it costs much.
void drop_wider_noise(const std::vector<const Account*>& accounts, const Report& report,
                      std::vector<Suspect>& suspects) {
  if (suspects.empty()) return;
  const std::set<Link> suspected = to_set(suspects, [](const Suspect& suspect) { return link_of(&suspect); });
  std::map<std::uint64_t, Histogram> sound;  // by site
  for (const Account* account : accounts) {
    if (!suspected.contains(account->link)) sound[account->site].merge(account->excess.sizes());
  }
  std::erase_if(suspects, [&](const Suspect& suspect) {
    if (share_of_run(suspect, report) >= threshold::kWorthDraining) return false;
    Histogram noise;
    double tries = 0;
    for (const Account* account : suspect.accounts) {
      noise.merge(sound[account->site]);
      tries += as_real(account->excess.sizes().count());
    }
    // Its size is the median of its occurrences.
    const Nanos as_rare = noise.quantile(1 - as_real(suspect.outlier.count) / 2 / tries);
    return as_real(suspect.outlier.size) < threshold::kWiderNoise * as_real(as_rare);
  });
}

// A steadily slow link adds about the same every time, for as long as it is slow.
bool steadily_slow(const Suspect* suspect) {
  if (suspect->steady) return true;
  Histogram sizes;
  for (const Account* account : suspect->accounts) sizes.merge(account->first_messages);
  const int slow = Histogram::bucket_of(suspect->outlier.size / 4);
  const Nanos size = sizes.median_from(slow);
  const std::uint64_t near =
      sizes.count_from(Histogram::bucket_of(size * 4 / 5)) - sizes.count_from(Histogram::bucket_of(size * 4 / 3));
  return as_real(near) >= threshold::kSteadyShare * as_real(sizes.count_from(slow)) &&
         suspect->excess.timing_from(suspect->outlier.threshold).pattern == Pattern::kSteady;
}

Finding link_finding(const Suspects& suspects, Kind kind, const std::string& subject, const std::string& advice) {
  Finding finding = summarise(Cause::kNetworkJitter, suspects);
  finding.kind = kind;
  std::set<Index> ranks;
  for (const Suspect* suspect : suspects) {
    finding.links.push_back(link_of(suspect));
    ranks.insert({link_of(suspect).from, link_of(suspect).to});
  }
  std::ranges::sort(finding.links);
  finding.ranks.assign(ranks.begin(), ranks.end());
  const bool steady = 2 * std::ranges::count_if(suspects, steadily_slow) > std::ssize(suspects);
  if (!steady && finding.pattern == Pattern::kSteady) finding.pattern = Pattern::kIntermittent;
  if (steady) finding.pattern = Pattern::kSteady;
  finding.summary = fmt::format("{} {} {}, adding {}", subject, suspects.size() == 1 ? "is" : "are",
                                steady ? "steadily slow" : "jittery", describe_size(finding));
  finding.advice = advice;
  return finding;
}

// Takes out, largest first, the sets of links that have one host in common and lead to several others.
std::vector<std::pair<Index, Suspects>> take_sharing(const Job& job, Suspects& suspects) {
  const auto hosts_of = [&](const Suspect* s) {
    return std::set{job.ranks[link_of(s).from].host, job.ranks[link_of(s).to].host};
  };
  std::map<Index, Suspects> touching;
  for (const Suspect* suspect : suspects) {
    for (const Index host : hosts_of(suspect)) touching[host].push_back(suspect);
  }
  std::set<std::pair<std::ptrdiff_t, Index>> queue;  // by the count that each last had, most first
  for (const auto& [host, links] : touching) queue.emplace(-std::ssize(links), host);
  std::set<const Suspect*> taken;
  const auto is_taken = [&](const Suspect* suspect) { return taken.contains(suspect); };
  std::vector<std::pair<Index, Suspects>> found;
  while (!queue.empty()) {
    const Index host = queue.extract(queue.begin()).value().second;
    Suspects& links = touching[host];
    if (std::erase_if(links, is_taken) > 0) {
      queue.emplace(-std::ssize(links), host);
    } else if (std::ranges::any_of(links, [&](const Suspect* s) { return hosts_of(s) != hosts_of(links.front()); })) {
      taken.insert(links.begin(), links.end());
      found.emplace_back(host, std::move(links));
    }
  }
  std::erase_if(suspects, is_taken);
  return found;
}

// Most of one's slow moments fall near the other's, and they are not simply slow all the time.
bool slow_together(const Suspect& a, const Suspect& b) {
  const auto rare = [](const Suspect& s) {
    return as_real(s.outlier.count) < threshold::kRarelySlow * as_real(s.excess.sizes().count());
  };
  const auto first = a.excess.occurrences_from(a.outlier.threshold);
  const auto second = b.excess.occurrences_from(b.outlier.threshold);
  if (!rare(a) || !rare(b) || as_real(std::min(first.size(), second.size())) < threshold::kFewestRecurrences)
    return false;
  // The time between two of the link's operations, slow or not.
  const double spacing = as_real(first.back().time - first.front().time) /
                         std::max(std::abs(as_real(first.back().ordinal) - as_real(first.front().ordinal)), 1.0);
  const auto near = std::ranges::count_if(first, [&](const Occurrence& one) {
    return std::ranges::any_of(second, [&](const Occurrence& other) {
      return as_real(std::abs(one.time - other.time)) < threshold::kSameMoment * spacing;
    });
  });
  return as_real(near) >= threshold::kMostMoments * as_real(first.size());
}

Finding host_finding(const Job& job, Index host, const Suspects& links) {
  std::set<Index> own;
  for (const Suspect* suspect : links)
    own.insert(job.ranks[link_of(suspect).from].host == host ? link_of(suspect).from : link_of(suspect).to);
  const bool one_nic = own.size() == 1;  // a GPU uses the NIC nearest to it
  const std::string place = one_nic ? "the NIC of " + describe_rank(job, *own.begin()) : job.hosts[host].name;
  Finding finding = link_finding(
      links, one_nic ? Kind::kNic : Kind::kHost, fmt::format("{} links through {}", links.size(), place),
      fmt::format("They share {}: check its ports' speed and error counters, its cables and its PCIe link.", place));
  finding.ranks.assign(own.begin(), own.end());
  finding.host_to_drain = host;
  return finding;
}

// Links whose messages all take longer by the same. No test of outliers finds them if that is too little for any one
// message to tell, or if they are most of the job's links.
std::vector<Suspect> find_evenly_slow(const std::vector<const Account*>& accounts) {
  std::map<Link, Suspect> found;
  for (const Account* account : accounts) {
    const Histogram& sizes = account->first_messages;
    const Nanos size = sizes.quantile(0.4);
    if (sizes.count() < threshold::kFewestMessages || !is_slower(size, account->excess.usual()) ||
        sizes.quantile(0.9) - size > std::max(size / 4, threshold::kSlightestDelay))
      continue;
    Suspect& suspect = found[account->link];
    if (sizes.count() > suspect.outlier.count)
      suspect = {{}, account->excess, {0, size / 2, sizes.count(), size}, true};
  }
  for (const Account* account : accounts) {
    if (const auto link = found.find(account->link); link != found.end()) link->second.accounts.push_back(account);
  }
  return values_of(std::move(found));
}

// One host must explain them all. A poor estimate of its clock cannot slow both what it sends and what it receives.
void add_evenly_slow_host(const std::vector<const Account*>& accounts, const Report& report,
                          std::vector<Finding>& findings) {
  const Job& job = report.job;
  const std::vector<Suspect> suspects = find_evenly_slow(accounts);
  Suspects rest;
  for (const Suspect& suspect : suspects) rest.push_back(&suspect);
  const auto hosts = take_sharing(job, rest);
  if (hosts.size() != 1 || !rest.empty()) return;
  const auto& [host, links] = hosts.front();
  const auto sent = std::ranges::count(links, host, [&](const Suspect* s) { return job.ranks[link_of(s).from].host; });
  if (sent == 0 || sent == std::ssize(links)) return;
  Finding& finding = findings.emplace_back(host_finding(job, host, links));
  if (finding.size >= threshold::kSmallestFinding) return;
  std::tie(finding.begin, finding.end) = std::tie(report.begin, report.end);
  finding.advice += " So small a delay may also come from a longer way through the switches.";
  finding.host_to_drain = kNobody;
}

// It goes on from what the job has set already.
std::string advise_on_shared_path(const Job& job) {
  const auto setting = [&](std::string_view name) {
    const auto found = std::ranges::find_if(job.settings, [&](const auto& s) { return s.name == name; });
    return found != job.settings.end() ? found->value : "";
  };
  const long pairs = std::clamp(std::strtol(setting("NCCL_IB_QPS_PER_CONNECTION").c_str(), nullptr, 10), 1L, 64L);
  const std::string traffic_class = setting("NCCL_IB_TC");
  return fmt::format(
      "They probably share a switch port, as in an ECMP collision. Spread the flows over more queue pairs with "
      "NCCL_IB_QPS_PER_CONNECTION={} (now {}). Ask the fabric's owner for a traffic class of the job's own, and set "
      "NCCL_IB_TC on RoCE (now {}) or NCCL_IB_SL on InfiniBand. Check the congestion counters of the switches between "
      "them.",
      std::max(2 * pairs, 4L), pairs, traffic_class.empty() ? "unset" : traffic_class);
}

void add_path_findings(const Job& job, const Suspects& rest, std::vector<Finding>& findings) {
  constexpr std::size_t kMostCompared = 256;
  const auto hosts = [&](const Suspect* s) -> std::pair<Index, Index> {
    return std::minmax(job.ranks[link_of(s).from].host, job.ranks[link_of(s).to].host);
  };
  DisjointSets together(rest.size());
  std::map<std::pair<Index, Index>, std::size_t> first_between;
  for (std::size_t i = 0; i < rest.size(); ++i) {
    together.join(i, first_between.emplace(hosts(rest[i]), i).first->second);
    for (std::size_t j = 0; j < std::min(i, kMostCompared); ++j) {
      if (slow_together(*rest[i], *rest[j]) && slow_together(*rest[j], *rest[i])) together.join(i, j);
    }
  }
  std::map<Index, Suspects> groups;
  for (std::size_t i = 0; i < rest.size(); ++i) groups[together.find(i)].push_back(rest[i]);
  for (const auto& [first, links] : groups) {
    const Link& link = link_of(links.front());
    const auto between = hosts(links.front());
    const std::string ends = fmt::format("{} and {}", job.hosts[between.first].name, job.hosts[between.second].name);
    if (std::ranges::any_of(links, [&](const Suspect* s) { return hosts(s) != between; })) {
      findings.push_back(
          link_finding(links, Kind::kSharedPath,
                       fmt::format("{} links between different hosts slow down together: they", links.size()),
                       advise_on_shared_path(job)));
      continue;
    }
    const bool one_pair = std::ranges::all_of(
        links, [&](const Suspect* s) { return link_of(s).from == link.from && link_of(s).to == link.to; });
    const std::string subject =
        links.size() == 1 ? fmt::format("the link from {} (channel {})", describe_link(job, link), link.channel)
        : one_pair        ? fmt::format("{} channels from {}", links.size(), describe_link(job, link))
                          : fmt::format("{} links between {}", links.size(), ends);
    findings.push_back(link_finding(
        links, Kind::kLink, subject,
        fmt::format("Check the NICs, cables and switch ports between {} for errors and congestion.", ends)));
  }
}

void add_group_findings(const Accounts& accounts, const NetworkMeter& network, const Report& report,
                        std::vector<Finding>& findings) {
  const Job& job = report.job;
  std::vector<Suspect> suspects = find_suspects(
      accounts.of_type(Account::kGroup),
      {.subject = [](const Account& account) { return account.subject; }, .peers = [](const Account&) { return 0; }});
  const bool links_named = !findings.empty();
  // A communicator that has no like is compared with its own history.
  std::set<Index> named;
  for (const Suspect& suspect : suspects) named.insert(suspect.accounts.front()->subject);
  const std::vector<const Account*> groups = accounts.of_type(Account::kGroup);
  for (const Account* account : groups) {
    if (named.contains(account->subject)) continue;
    if (const auto mode =
            find_second_mode(account->excess.sizes(), threshold::kFalseAlarmChance / as_real(groups.size()))) {
      suspects.push_back({{account}, account->excess, *mode});
      named.insert(account->subject);
    }
  }
  for (const Suspect& suspect : suspects) {
    const Index communicator = suspect.accounts.front()->subject;
    const double share = share_of_run(suspect, report);
    if (!report.sees.channel_stamps && share < threshold::kSlowKernelsShare) continue;
    // Where links were measured and none stands out, they may all have slowed. Only a gross case is told from noise.
    const bool measured = network.has_links(communicator);
    const Nanos usual = suspect.excess.occurrences_from(0).front().usual;
    if (measured && (links_named || share < threshold::kSlowFabricShare ||
                     suspect.outlier.size < std::max(usual * 3 / 4, threshold::kSmallestSlowFabric)))
      continue;
    Finding finding = summarise(Cause::kNetworkJitter, {&suspect});
    finding.kind = Kind::kGroup;
    if (measured) finding.wait = std::max(finding.wait, suspect.accounts.front()->transfer_excess);
    finding.communicator = communicator;
    const auto& members = job.communicators[communicator].members;
    std::copy_if(members.begin(), members.end(), std::back_inserter(finding.ranks),
                 [](Index rank) { return rank != kNobody; });
    finding.summary = fmt::format("transfers in communicator {} were slow after every rank had arrived, by {}",
                                  describe_communicator(job, communicator), describe_size(finding));
    finding.advice =
        job.communicators[communicator].hosts == 1
            ? "The group is within one host: check NVLink and PCIe (nvidia-smi nvlink -e), and for other kernels that "
              "share the GPUs."
        : measured
            ? "No one link stands out. Look for congestion across the fabric, such as another job's traffic."
            : "There is no data on its links. Record with the plugin at NCCL_SKEW_LEVEL=sampled to name the link.";
    findings.push_back(std::move(finding));
  }
}

}  // namespace

std::vector<Finding> find_slow_network(const Attribution& measured, const Report& report) {
  const Job& job = report.job;
  const Accounts& accounts = measured.accounts();
  const std::vector<const Account*> all = accounts.of_type(Account::kLink);
  std::vector<Suspect> links = find_suspects(
      all,
      {.subject =
           [](const Account& account) { return hash_of(account.link.from, account.link.to, account.link.channel); },
       .peers = [](const Account&) { return 0; },
       .tolerance = threshold::kOrdinarySpread,
       .headroom = threshold::kLinkHeadroom});
  drop_wider_noise(all, report, links);
  Suspects rest;
  for (const Suspect& suspect : links) rest.push_back(&suspect);
  std::ranges::sort(rest, {}, [](const Suspect* one) { return link_of(one); });
  std::vector<Finding> findings;
  for (const auto& [host, own] : take_sharing(job, rest)) findings.push_back(host_finding(job, host, own));
  add_path_findings(job, rest, findings);
  if (findings.empty()) add_evenly_slow_host(all, report, findings);
  add_group_findings(accounts, measured.network(), report, findings);
  return findings;
}

}  // namespace nccl_skew
