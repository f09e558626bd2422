#include "accuracy/score.h"

namespace bench {
namespace {

using nccl_skew::as_real;
using nccl_skew::Cause;
using nccl_skew::contains;
using nccl_skew::Finding;
using nccl_skew::Kind;
using sim::Fault;
using sim::FaultType;

Cause cause_of(FaultType type) {
  return type <= FaultType::kMovingLateness ? Cause::kArrivalJitter
         : type <= FaultType::kSlowGroup    ? Cause::kNetworkJitter
                                            : Cause::kClockError;
}

sim::Link link_of(const nccl_skew::Link& link) {
  return {static_cast<int>(link.from), static_cast<int>(link.to), link.channel};
}

// Whether the finding is about this fault, and of the right kind.
bool concerns(const Finding& finding, const Fault& fault) {
  if (finding.cause != cause_of(fault.type)) return false;
  if ((finding.kind == Kind::kMoving) != (fault.type == FaultType::kMovingLateness)) return false;
  if ((finding.kind == Kind::kRole) != (fault.type == FaultType::kSlowStage)) return false;
  if ((finding.kind == Kind::kGroup) != (fault.type == FaultType::kSlowGroup)) return false;
  if (finding.kind == Kind::kMoving) return true;
  if (!fault.links.empty())
    return std::ranges::any_of(finding.links, [&](const auto& l) { return contains(fault.links, link_of(l)); });
  return std::ranges::any_of(fault.ranks,
                             [&](int rank) { return contains(finding.ranks, static_cast<nccl_skew::Index>(rank)); });
}

bool names_an_innocent(const sim::Plan& plan, const Finding& finding) {
  const auto guilty = [&](auto test) {
    return std::ranges::any_of(plan.faults,
                               [&](const Fault& fault) { return concerns(finding, fault) && test(fault); });
  };
  // Of two hosts, all that can be said is that they disagree.
  if (finding.kind == Kind::kMoving || (finding.cause == Cause::kClockError && plan.hosts() == 2))
    return !guilty([](const Fault&) { return true; });
  if (!finding.links.empty()) {
    return !std::ranges::all_of(finding.links, [&](const auto& link) {
      return guilty([&](const Fault& f) { return contains(f.links, link_of(link)); });
    });
  }
  return !std::ranges::all_of(finding.ranks, [&](auto rank) {
    return guilty([&](const Fault& f) { return contains(f.ranks, static_cast<int>(rank)); });
  });
}

// Other tools' rule: on the hosts' clocks as they stand, the ranks that were last by the most in all. It is told how
// many faults there are, and is spared the start-up.
std::vector<int> last_to_arrive(const sim::Plan& plan, const sim::Truth& truth) {
  std::vector<std::pair<double, int>> blamed(static_cast<std::size_t>(plan.ranks()));
  for (auto arrivals : truth.history.arrivals) {
    if (arrivals[0].second < truth.history.step_starts[1]) continue;
    for (auto& [rank, time] : arrivals) time += truth.clocks.wall_error(plan.host_of(rank), time);
    const auto last = *std::ranges::max_element(arrivals, {}, [](const auto& one) { return one.second; });
    for (const auto& [rank, time] : arrivals)
      blamed[last.first] = {blamed[last.first].first + last.second - time, last.first};
  }
  std::sort(blamed.rbegin(), blamed.rend());
  std::vector<int> ranks;
  for (std::size_t i = 0; i < plan.faults.size(); ++i) ranks.push_back(blamed[i].second);
  return ranks;
}

// The quickest that anything could travel between each two hosts.
std::vector<std::vector<double>> travel_times(const sim::Plan& plan, const sim::Truth& truth) {
  const auto hosts = static_cast<std::size_t>(plan.hosts());
  std::vector times(hosts, std::vector(hosts, nccl_skew::kInfinity));
  for (const auto& [link, time] : truth.history.fastest) {
    double& known = times[plan.host_of(link.from)][plan.host_of(link.to)];
    known = std::min(known, time);
  }
  for (std::size_t via = 0; via < hosts; ++via) {
    for (auto& from : times) {
      for (std::size_t to = 0; to < hosts; ++to) from[to] = std::min(from[to], from[via] + times[via][to]);
    }
  }
  return times;
}

void score_clocks(const sim::Plan& plan, const sim::Truth& truth, const nccl_skew::Report& report, JobScore& out) {
  const auto outside = [](double error, const nccl_skew::Offset& offset) {
    return error < offset.error.lower - 1 || error > offset.error.upper + 1;
  };
  // Job time is the first host's raw clock, so the report's end is known in true time.
  double end = as_real(report.end);
  end -= as_real(truth.clocks.raw(0, end) - truth.clocks.raw(0, 0)) - end;
  const auto times = travel_times(plan, truth);
  double link = nccl_skew::kInfinity;
  for (const auto& [unused, time] : truth.history.fastest) link = std::min(link, time);
  const int reference = static_cast<int>(report.reference_host);
  for (int host = 0; host < plan.hosts(); ++host) {
    const auto& offset = report.hosts[host].clock_offset;
    if (host == reference) continue;
    if (!offset || !offset->error.finite()) ++out.unbounded;
    if (!offset) continue;
    const double error =
        truth.clocks.wall_error(host, end) - truth.clocks.wall_error(reference, end) - as_real(offset->estimate);
    const double width = offset->error.upper - offset->error.lower;
    out.offsets_outside += outside(error, *offset) ? 1 : 0;
    out.clock_errors.push_back(std::abs(error));
    out.widths.push_back(width / (times[host][reference] + times[reference][host]));
    out.widths_per_link.push_back(width / (2 * link));
  }
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    const auto& offset = report.ranks[rank].timer_offset;
    const auto true_offset = truth.clocks.exact_timer(rank, end).ns - truth.clocks.wall(plan.host_of(rank), end).ns;
    if (offset && outside(as_real(true_offset - offset->estimate), *offset)) ++out.offsets_outside;
  }
}

}  // namespace

JobScore score(const sim::Plan& plan, const sim::Truth& truth, const nccl_skew::Report& report) {
  JobScore out;
  for (const Finding& finding : report.findings) {
    if (names_an_innocent(plan, finding)) out.innocents.push_back(finding.cause);
    out.rank_blamed = out.rank_blamed || finding.cause == Cause::kArrivalJitter;
  }
  const std::vector<int> naive = last_to_arrive(plan, truth);
  for (const Fault& fault : plan.faults) {
    FaultScore one{fault, cause_of(fault.type)};
    const bool named = std::ranges::any_of(report.findings, [&](const Finding& f) { return concerns(f, fault); });
    if (named || !out.innocents.empty()) one.verdict = named ? one.cause : out.innocents.front();
    one.right = named && out.innocents.empty();
    one.naive_right = one.cause == Cause::kArrivalJitter &&
                      std::ranges::any_of(naive, [&](int rank) { return contains(fault.ranks, rank); });
    for (const Finding& finding : report.findings) {
      if (fault.type > FaultType::kLateHost || !concerns(finding, fault)) continue;
      one.origin_right =
          finding.origin == (fault.type == FaultType::kLateGpu ? nccl_skew::Origin::kGpu : nccl_skew::Origin::kHost);
    }
    out.faults.push_back(one);
  }
  score_clocks(plan, truth, report, out);
  return out;
}

}  // namespace bench
