#include <utility>

#include "cause.h"
#include "fabric.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

std::string describe_cause(const PortBlame& port) {
  constexpr std::array kPhrases{"ECMP puts several of the job's flows on {}",
                                "another job's traffic fills {}",
                                "bursts of other traffic fill {}",
                                "the job's own flows are more than {} can carry",
                                "{} is congested",
                                "{} is paused by flow control",
                                "the cable at {} corrupts packets",
                                "{} drops packets"};
  return fmt::format(fmt::runtime(kPhrases.at(static_cast<std::size_t>(port.cause))), describe_port(port));
}

void merge(Finding& into, const Finding& other) {
  append(into.links, other.links);
  append(into.ports, other.ports);
  into.begin = std::min(into.begin, other.begin);
  into.end = std::max(into.end, other.end);
  into.wait += other.wait;
  into.whole_wait += other.whole_wait;
  into.delay += other.delay;
}

class PortFindings {
 public:
  PortFindings(const Scene& scene, const Accounts& accounts, Report& report) : scene_(scene), report_(report) {
    for (const Account* account : accounts.of_type(Account::kLink)) accounts_.emplace(account->link, account);
  }

  // One finding takes the port, its links, and every other finding that has any of them.
  void add(const Case& found) {
    PortBlame port = blame(scene_, found);
    std::set<Link> fresh(port.links.begin(), port.links.end());
    for (const Scene::Flow* flow : found.bystanders) fresh.insert(flow->link);
    explained_.insert(fresh.begin(), fresh.end());
    std::vector<Finding>& all = report_.findings;
    const auto others = std::ranges::stable_partition(all, [&](const Finding& f) { return !concerns(f, fresh, port); });
    const std::vector<Finding> joined(others.begin(), others.end());
    all.erase(others.begin(), others.end());
    for (const Finding& finding : joined) {
      for (const Link& link : finding.links) fresh.erase(link);
    }
    Finding whole = of_links(fresh, found, port);
    const auto model = std::ranges::find_if(joined, [](const Finding& f) { return !f.links.empty(); });
    if (model != joined.end()) {
      const Finding added = std::exchange(whole, *model);
      if (!fresh.empty()) merge(whole, added);
    }
    for (const Finding& finding : joined) {
      if (model == joined.end() || &finding != &*model) merge(whole, finding);
    }
    std::ranges::sort(whole.links);
    whole.ports.push_back(std::move(port));
    all.push_back(std::move(whole));
  }

  void word(Finding& finding) const {
    std::ranges::stable_sort(finding.ports, std::greater(),
                             [](const PortBlame& p) { return std::pair(p.proven, p.links.size()); });
    const PortBlame& first = finding.ports.front();
    for (const PortBlame& port : finding.ports) finding.context.push_back(port.summary);
    const auto explained =
        std::ranges::count_if(finding.links, [&](const Link& link) { return explained_.contains(link); });
    if (2 * explained < std::ssize(finding.links) || (finding.host_to_drain != kNobody && !first.proven)) return;
    std::set<Index> ranks;
    for (const Link& link : finding.links) ranks.insert({link.from, link.to});
    // A host's own cable goes with the host. Congestion does not, wherever it is.
    const auto is_hosts = [&](const PortBlame& port) {
      const Index host = scene_.routes().hop_of(port.switch_name, {port.peer}).host;
      return host != kNobody && (port.cause == PortCause::kBadCable || port.cause == PortCause::kPaused);
    };
    if (finding.host_to_drain == kNobody || std::ranges::none_of(finding.ports, is_hosts)) {
      finding.kind = Kind::kSharedPath;
      finding.host_to_drain = kNobody;
      finding.ranks.assign(ranks.begin(), ranks.end());
    }
    finding.summary =
        fmt::format("{}{}, which slows {} by {}", first.proven ? "" : "probably ", describe_cause(first),
                    finding.links.size() > 1
                        ? format_count(finding.links.size(), "link")
                        : fmt::format("the link from {} to {}", describe_rank(report_.job, finding.links[0].from),
                                      describe_rank(report_.job, finding.links[0].to)),
                    format_duration(finding.size));
    finding.advice = advise(first, report_.job);
  }

 private:
  bool concerns(const Finding& finding, const std::set<Link>& links, const PortBlame& port) const {
    if (finding.cause != Cause::kNetworkJitter) return false;
    if (finding.kind != Kind::kGroup)
      return std::ranges::any_of(finding.links, [&](const Link& link) { return links.contains(link); });
    const auto within = [&](const Link& link) {
      return contains(finding.ranks, link.from) && contains(finding.ranks, link.to);
    };
    return finding.begin <= port.end && port.begin <= finding.end && std::ranges::any_of(links, within);
  }

  Finding of_links(const std::set<Link>& links, const Case& found, const PortBlame& port) const {
    Finding finding{.cause = Cause::kNetworkJitter,
                    .kind = Kind::kSharedPath,
                    .proven = port.proven,
                    .links = {links.begin(), links.end()},
                    .begin = std::max(port.begin, report_.begin),
                    .end = std::min(port.end, report_.end)};
    LinkSeries::Cell total;
    std::vector<float> delays;
    for (const Link& link : links) {
      for (const std::size_t bin : found.trouble->bins) {
        const LinkSeries::Cell& cell = scene_.links().links.at(link)[bin];
        total.add(cell);
        if (!std::isnan(cell.delay)) delays.push_back(cell.delay);
      }
      for (auto [at, end] = accounts_.equal_range(link); at != end; ++at) {
        finding.wait += at->second->shown_wait;
        finding.whole_wait += at->second->wait;
        finding.delay += at->second->delay;
      }
    }
    const Nanos excess = std::max<Nanos>(to_nanos(total.time - total.sound), 1);
    if (finding.delay == 0) finding.delay = excess;
    finding.occurrences = static_cast<std::uint64_t>(total.messages) / std::max<std::size_t>(links.size(), 1);
    finding.size = to_nanos(std::max<double>(as_real(excess) / std::max<double>(total.messages, 1), median(delays)));
    const bool unbroken = as_real(found.trouble->bins.size()) * as_real(scene_.links().width) >=
                          threshold::kSteadyShare * as_real(port.end - port.begin);
    finding.pattern = unbroken ? Pattern::kSteady : Pattern::kIntermittent;
    return finding;
  }

  const Scene& scene_;
  Report& report_;
  std::multimap<Link, const Account*> accounts_;
  std::set<Link> explained_;
};

// The share of the job's time for which any of its switches has a counter.
double coverage_of(const Scene& scene) {
  Bins lacking = scene.all_bins();
  for (const PortRef& port : scene.ports()) {
    for (const Counter& counter : port.port->counters) {
      const Series series = scene.series(port, counter.signal);
      std::erase_if(lacking, [&](std::size_t bin) { return !std::isnan(series[bin]); });
    }
    if (as_real(lacking.size()) < (1 - threshold::kMostOfTheTime) * as_real(scene.all_bins().size())) break;
  }
  return 1 - as_real(lacking.size()) / as_real(scene.all_bins().size());
}

}  // namespace

void name_ports(const Accounts& accounts, const SwitchTelemetry& telemetry, Report& report) {
  append(report.warnings, telemetry.warnings);
  if (report.link_series.links.empty()) {
    report.warnings.emplace_back("no switch port can be named, since no network message was timed");
    return;
  }
  const Scene scene(telemetry, report);
  const double coverage = coverage_of(scene);
  if (coverage <= threshold::kMostOfTheTime)
    report.warnings.push_back(fmt::format("the telemetry has the job's switches for {} of its time, which began at {}",
                                          coverage > 0 ? "only " + format_share(coverage) : "none",
                                          format_utc(report.utc_at(report.begin))));
  check_marks(scene, report.warnings);
  const std::vector<Trouble> troubles = find_troubles(scene);
  PortFindings findings(scene, accounts, report);
  for (const Case& found : find_victims(scene, troubles, report)) findings.add(found);
  for (Finding& finding : report.findings) {
    if (!finding.ports.empty()) {
      findings.word(finding);
    } else if (!finding.links.empty() && coverage > threshold::kMostOfTheTime) {
      finding.context.emplace_back("No port in the switches' telemetry explains it.");
    }
  }
}

}  // namespace nccl_skew
