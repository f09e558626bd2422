#include "attribute/attribution.h"

#include <fmt/core.h>

#include "attribute/hangs.h"
#include "diagnose/late_rank/late_ranks.h"
#include "diagnose/network/slow_network.h"
#include "diagnose/price.h"
#include "model/format.h"

namespace nccl_skew {

Attribution::Attribution(const Shard& shard, const Options& options, Graph& graph)
    : team_(shard.team()),
      job_(shard.job()),
      options_(options),
      graph_(graph),
      network_(shard, accounts_),
      work_(shard, options, graph, accounts_),
      ledger_(shard, options, accounts_),
      what_if_(shard),
      counts_(shard, options) {
  if (team_.leads()) clocks_.emplace(job_, options);
}

void Attribution::add(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment) {
  const NetworkState network = network_.measure(layout, outcomes);
  Workload workload = work_.measure(layout, outcomes, network);
  ledger_.settle(layout, outcomes, alignment, network, graph_);
  what_if_.add(layout, outcomes, graph_, network, std::move(workload));
  counts_.add(layout, outcomes, alignment);
  if (clocks_) clocks_->observe(alignment);
}

void Attribution::hand_in() {
  accounts_.hand_in(team_);
  network_.hand_in();
  work_.hand_in();
  ledger_.hand_in();
  counts_.hand_in();
}

void Attribution::add_warnings(Report& report, const Losses& losses) const {
  auto& warnings = report.warnings;
  if (!job_.missing_ranks.empty()) {
    const bool one = job_.missing_ranks.size() == 1;
    warnings.push_back(fmt::format("{} {} {} missing: there is no trace, so waits on {} are not seen",
                                   one ? "rank" : "ranks", format_ranges(job_.missing_ranks), one ? "is" : "are",
                                   one ? "it" : "them"));
  }
  warnings.insert(warnings.end(), losses.warnings.begin(), losses.warnings.end());
  if (losses.dropped_records > 0)
    warnings.push_back(
        fmt::format("the plugin dropped {} to keep up with the job", format_count(losses.dropped_records, "record")));
  if (counts_.mismatched() > 0)
    warnings.push_back(fmt::format("ranks disagree on the size of {}, which blame nobody",
                                   format_count(counts_.mismatched(), "operation")));
  std::string flaws;
  for (auto flaw = static_cast<std::size_t>(Flaw::kZero); flaw < report.set_aside.size(); ++flaw) {
    if (report.set_aside[flaw] > 0)
      flaws +=
          fmt::format("{}{} {}", flaws.empty() ? "" : ", ", report.set_aside[flaw], name_of(static_cast<Flaw>(flaw)));
  }
  if (!flaws.empty()) warnings.push_back("stamps that cannot be right were set aside, and blame nobody: " + flaws);
  if (report.set_aside[static_cast<std::size_t>(Flaw::kShifted)] > 0) {
    warnings.emplace_back(
        "before NCCL 2.31, a send to self, as in an all-to-all, shifts later stamps, and the plugin that wrote this "
        "trace could not put them back");
  }
}

Report Attribution::conclude(const Losses& losses) const {
  Report report = counts_.report();
  report.job = job_;
  report.options = options_;
  report.dropped_records = losses.dropped_records;
  report.skipped = losses.skipped;
  report.incomplete += losses.unmatched;
  report.utc = losses.utc;
  for (const Standing& standing : losses.standings) {
    report.last_heard = std::max(report.last_heard, standing.heard);
    for (const auto& [communicator, time] : standing.ended) {
      std::optional<Nanos>& ended = report.communicators[communicator].ended;
      ended = std::max(ended.value_or(time), time);
    }
  }
  report.links = network_.rows();
  for (Index rank = 0; rank < job_.ranks.size(); ++rank) report.ranks[rank].caused = ledger_.caused_by(rank);
  add_warnings(report, losses);

  report.findings = find_late_ranks(job_, accounts_, graph_.roles(), work_, ledger_, report.covered());
  for (Finding& finding : find_slow_network(job_, accounts_, network_, report.covered()))
    report.findings.push_back(std::move(finding));
  clocks_->conclude(report);
  bool overlaps = false;
  for (Index rank = 0; rank < job_.ranks.size() && !overlaps; ++rank) {
    const auto runs_on = [](const Program::Position& at) { return at.edges.awaited != 1 && !at.edges.always_queued; };
    overlaps = graph_.roles().of(rank) == rank && std::ranges::count_if(graph_.program(rank).positions(), runs_on) > 2;
  }
  price_findings(what_if_.savings(), overlaps, report);
  // What holds up the whole job holds up the chosen ranks too.
  std::erase_if(report.findings, [&](const Finding& finding) {
    return finding.wait == 0 && !finding.costly &&
           std::ranges::none_of(finding.ranks, [&](Index rank) { return options_.wants_rank(rank); });
  });
  for (Finding& finding : report.findings) {
    finding.begin = std::max<Nanos>(finding.begin, 0);
    finding.end = std::max(finding.end, finding.begin);
    if (finding.cause == Cause::kArrivalJitter && 2 * losses.hidden_broadcasts > finding.occurrences) {
      finding.proven = false;
      finding.context.emplace_back(
          "The delay may be a wait inside a broadcast that NCCL did not report. To be sure, record again with "
          "NCCL_ALLGATHERV_ENABLE=0 on every rank.");
    }
  }
  add_hangs(find_hangs(job_, options_, losses.standings), report);
  return report;
}

}  // namespace nccl_skew
