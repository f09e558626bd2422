#include "price.h"

#include <fmt/core.h>

#include "artefacts.h"
#include "model/report/thresholds.h"
#include "named_network.h"

namespace nccl_skew {
namespace {

LostTime widened(const LostTime& lost, double error = threshold::kModelError) {
  return {lost.likely, lost.lower * (1 - error), lost.upper * (1 + error)};
}

// Bursts may have met more or fewer occurrences than their share, by chance. Those that they met are certain.
double sampling_error(const Finding& finding) {
  const double unseen = 1 - 1 / std::max(finding.weight, 1.0);
  return unseen * threshold::kSamplingSigmas / std::sqrt(std::max(as_real(finding.occurrences), 1.0));
}

double surest_share(const Finding& finding) {
  return std::max(1 - sampling_error(finding), 1 / std::max(finding.weight, 1.0));
}

LostTime within_run(const Report& report, LostTime lost) {
  const double run = as_real(std::max<Nanos>(report.covered(), 0));
  const double likely = std::clamp(lost.likely, 0.0, run);
  return {likely, std::clamp(lost.lower, 0.0, likely), std::clamp(lost.upper, likely, run)};
}

// Findings that were mended in one scenario divide its gain. Any of them may be all of it or none.
template <class Belongs, class Weight>
void share_out(const LostTime& lost, std::vector<Finding>& findings, Belongs belongs, Weight weight) {
  double total = 0;
  for (const Finding& finding : findings) total += belongs(finding) ? weight(finding) : 0;
  for (Finding& finding : findings) {
    if (!belongs(finding)) continue;
    const double share = total > 0 ? weight(finding) / total : 0;
    finding.lost = {lost.likely * share, share == 1 ? lost.lower : 0, lost.upper};
  }
}

// Returns what is left of rank 0's chores, which is nothing if they are a finding.
double price_devices(const Savings& savings, Report& report) {
  double chores = savings.chores.likely;
  for (Finding& finding : report.findings) {
    if (!is_device(finding)) continue;
    // The graph has holes where the unseen ranks are, and a gain may be lost in one.
    const double most = has_unseen_members(report.job) ? as_real(finding.delay) : 0;
    for (const Index rank : finding.ranks) {
      finding.lost += savings.ranks[rank];
      if (report.job.ranks[rank].number != 0 || finding.origin == Origin::kGpu) continue;
      finding.lost += savings.chores;
      chores = 0;
    }
    finding.lost.upper = std::max(finding.lost.upper, most);
  }
  return chores;
}

std::string advise_on_draining(const Report& report, const Finding& finding) {
  if (finding.is_sampled() && finding.pattern == Pattern::kOneOff)
    return "Too few of the job's stalls were stamped to blame the hardware.";
  if (finding.pattern == Pattern::kOneOff) return "It happened too seldom to blame the hardware.";
  if (!finding.costly) return "It costs too little to drain a node for.";
  return fmt::format("If nccl-skew health finds {} at fault in other jobs too, drain that node.",
                     report.job.hosts[finding.host_to_drain].name);
}

}  // namespace

void price_findings(const Savings& savings, const Accounts& accounts, bool overlaps, Report& report) {
  auto& findings = report.findings;
  report.lost = within_run(report, widened(savings.everything));
  if (has_unseen_members(report.job)) report.lost.upper = as_real(report.covered());
  const double chores = price_devices(savings, report);
  const LostTime named_network = price_named_network(savings.network, accounts, report);
  share_out(
      named_network, findings, [](const Finding& f) { return f.cause == Cause::kNetworkJitter; },
      [](const Finding& f) { return as_real(f.delay); });
  share_out(
      savings.roles, findings, [](const Finding& f) { return f.kind == Kind::kRole; },
      [](const Finding& f) { return f.all_excess(); });
  const auto unseen = std::ranges::find(findings, Kind::kUntraced, &Finding::kind);
  if (unseen != findings.end() && report.share_lost(savings.unseen.likely) < threshold::kWorthDraining) {
    findings.erase(unseen);
  } else if (unseen != findings.end()) {
    unseen->lost = {savings.unseen.likely, 0, kInfinity};
    std::tie(unseen->begin, unseen->end) = std::tie(report.begin, report.end);
  }

  drop_artefacts(overlaps, report);

  double explained = 0;
  double dearest = 0;
  for (Finding& finding : findings) {
    const double error = finding.cause == Cause::kNetworkJitter ? threshold::kNetworkError : threshold::kModelError;
    finding.lost.lower *= surest_share(finding);
    finding.lost.upper *= 1 + sampling_error(finding);
    finding.lost = within_run(report, widened(finding.lost, error));
    if (!finding.is_sampled()) continue;
    report.lost.lower = std::max(report.lost.lower - finding.lost.likely * (1 - surest_share(finding)), 0.0);
    report.lost.upper += finding.lost.likely * sampling_error(finding);
  }
  report.lost.upper += as_real(report.unseen_pauses.total);
  report.lost = within_run(report, report.lost);
  for (Finding& finding : findings) {
    const double alone = cost_alone(report, finding);
    explained += finding.lost.likely;
    dearest = std::max(dearest, alone);
    finding.costly = report.share_lost(alone * surest_share(finding)) >= threshold::kWorthDraining;
    if (finding.host_to_drain != kNobody) finding.advice += " " + advise_on_draining(report, finding);
    if (finding.costly && alone > 2 * finding.lost.likely)
      finding.context.emplace_back("Another finding hides most of its cost: mend both to gain.");
  }
  // Slow transfers are the network's, also where no link stands out.
  const bool named = contains(findings, Cause::kNetworkJitter, &Finding::cause);
  const double unnamed = savings.network.likely - (named ? named_network.likely : 0);
  explained += unnamed;
  report.unnamed_network = std::min(unnamed, report.lost.likely);
  report.uneven = std::max(report.lost.likely - std::max(explained, dearest), 0.0);
  report.chores = std::clamp(chores, 0.0, report.uneven);
  // It is the part of the job's own unevenness that stands out.
  if (const auto moving = std::ranges::find(findings, Kind::kMoving, &Finding::kind); moving != findings.end())
    moving->lost = within_run(report, {report.uneven - report.chores, 0, report.lost.upper});

  // A wrong clock costs no time, so it comes after what does. Until all ranks are seen, the rest is a part of the
  // truth.
  const auto weight = [](const Finding& f) {
    return std::tuple(f.kind == Kind::kUntraced, f.lost.likely, f.whole_wait, f.false_skew);
  };
  std::ranges::stable_sort(findings, std::greater(), weight);
}

void add_hangs(std::vector<Finding> hangs, Report& report) {
  for (Finding& hang : hangs) {
    const Nanos length = std::max<Nanos>(hang.end - std::max(hang.begin, report.end), 0);
    hang.lost = {as_real(length), as_real(length), as_real(length)};
    hang.costly = true;
    for (const StuckRank& stuck : hang.stuck) {
      if (!report.options.wants_rank(stuck.rank) || !report.options.wants_communicator(stuck.communicator)) continue;
      for (Waits* waits :
           {&report.waits, &report.ranks[stuck.rank].waits, &report.communicators[stuck.communicator].waits})
        waits->hang += stuck.wait;
    }
    report.hung = std::max(report.hung, length);
  }
  report.lost += {as_real(report.hung), as_real(report.hung), as_real(report.hung)};
  report.findings.insert(report.findings.begin(), hangs.begin(), hangs.end());
}

}  // namespace nccl_skew
