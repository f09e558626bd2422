#include "attribute/attribution.h"

#include <fmt/core.h>

#include "attribute/findings.h"
#include "attribute/hangs.h"
#include "model/format.h"

namespace nccl_skew {

Attribution::Attribution(const Job& job, const Options& options)
    : job_(job),
      options_(options),
      roles_(job),
      network_(job, options, accounts_),
      work_(job, options, roles_, accounts_),
      ledger_(job, options, accounts_),
      clocks_(job, options) {
  totals_.ranks.resize(job.ranks.size());
  totals_.hosts.resize(job.hosts.size());
  totals_.communicators.resize(job.communicators.size());
}

void Attribution::count(const Operation& operation) {
  CommunicatorRow& row = totals_.communicators[operation.communicator];
  // With a rank's whole trace missing, the others' operations are still matched, and are incomplete as well.
  const Communicator& communicator = job_.communicators[operation.communicator];
  const auto finished = std::count_if(operation.visits.begin(), operation.visits.end(),
                                      [](const Visit& v) { return v.flaw != Flaw::kUnfinished; });
  if (operation.whole ||
      (finished >= 2 && finished == communicator.present && communicator.present < std::ssize(communicator.members))) {
    ++totals_.collectives;
    ++row.collectives;
  }
  if (!operation.whole) {
    ++totals_.incomplete;
    ++row.incomplete;
  }
  if (fully_measured(operation)) ++totals_.measured;
  if (operation.mismatched) ++mismatched_;
  for (const Visit& visit : operation.visits) {
    if (!visit.usable()) {
      ++totals_.set_aside[static_cast<std::size_t>(visit.flaw)];
      continue;
    }
    totals_.begin = timed_ ? std::min(totals_.begin, visit.arrival) : visit.arrival;
    totals_.end = timed_ ? std::max(totals_.end, visit.leave) : visit.leave;
    timed_ = true;
    for (Waits* waits : {&totals_.waits, &row.waits, &totals_.ranks[visit.rank].waits}) waits->add(visit.blame);
    if (operation.first)
      totals_.startup_wait += visit.blame.arrival_jitter + visit.blame.network_jitter + visit.blame.unresolved;
  }
}

void Attribution::count_skew(const Operation& operation, const Alignment& alignment) {
  const auto& visits = operation.visits;
  const auto [first, last] = std::minmax_element(visits.begin(), visits.end(),
                                                 [](const Visit& a, const Visit& b) { return a.arrival < b.arrival; });
  for (const Visit& visit : visits) totals_.ranks[visit.rank].skew.add(visit.arrival - first->arrival);
  ++totals_.ranks[last->rank].last;
  totals_.communicators[operation.communicator].skew.add(last->arrival - first->arrival);
  if (job_.communicators[operation.communicator].hosts < 2) return;

  // False skew is how far each arrival would have moved against the group's median, had clocks been taken as they
  // stand.
  const auto& instants = alignment.instants;
  const auto instant = static_cast<std::size_t>(std::min(
      std::lower_bound(instants.begin(), instants.end(), last->arrival) - instants.begin(), std::ssize(instants) - 1));
  const auto offset = [&](const Visit& visit) {
    const HostAlignment& host = alignment.hosts[job_.ranks[visit.rank].host];
    return host.present ? Total{host.offsets[instant].estimate} : 0;
  };
  std::vector<Total> offsets;
  offsets.reserve(visits.size());
  for (const Visit& visit : visits) offsets.push_back(offset(visit));
  const auto size = [](Total value) { return value < 0 ? -value : value; };
  const Total low = quantile(offsets, 0.5);
  const Total high = quantile(offsets, 0.5 + 0.5 / as_real(offsets.size()));
  const Total centre = size(low) <= size(high) ? low : high;
  for (const Visit& visit : visits) {
    if (!options_.wants_rank(visit.rank)) continue;
    totals_.false_skew += size(offset(visit) - centre);
    totals_.hosts[job_.ranks[visit.rank].host].false_skew += size(offset(visit) - centre);
  }
}

void Attribution::add(Segment& segment, const Alignment& alignment) {
  roles_.learn(segment);
  const NetworkState network = network_.measure(segment);
  std::vector<Stay> stays = list_stays(segment);
  const std::vector<Index> order = by_arrival(stays);
  work_.measure(segment, network, order, stays);
  ledger_.settle(segment, alignment, network, order, stays);
  clocks_.observe(alignment);

  for (const Operation& operation : segment.operations) {
    if (!options_.wants(operation)) continue;
    count(operation);
    if (comparable(operation)) count_skew(operation, alignment);
  }
  if (alignment.instants.empty() || alignment.instants.front() > options_.to) return;
  // Offsets are against this segment's reference, so those of hosts that have gone quiet are no longer comparable.
  totals_.reference_host = alignment.reference;
  for (Index host = 0; host < job_.hosts.size(); ++host) {
    auto& offset = totals_.hosts[host].clock_offset;
    if (alignment.hosts[host].present) {
      offset = alignment.hosts[host].offsets.back();
    } else if (offset) {
      offset->error = {};
    }
  }
  for (Index rank = 0; rank < job_.ranks.size(); ++rank) {
    if (!alignment.ranks[rank].timer_offset_at) continue;
    totals_.ranks[rank].timer_offset = alignment.ranks[rank].timer_offset;
    totals_.ranks[rank].timer_offset_at = alignment.ranks[rank].timer_offset_at;
  }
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
  if (mismatched_ > 0)
    warnings.push_back(
        fmt::format("ranks disagree on the size of {}, which blame nobody", format_count(mismatched_, "operation")));
  std::string flaws;
  for (auto flaw = static_cast<std::size_t>(Flaw::kZero); flaw < report.set_aside.size(); ++flaw) {
    if (report.set_aside[flaw] > 0)
      flaws +=
          fmt::format("{}{} {}", flaws.empty() ? "" : ", ", report.set_aside[flaw], name_of(static_cast<Flaw>(flaw)));
  }
  if (!flaws.empty()) warnings.push_back("stamps that cannot be right were set aside, and blame nobody: " + flaws);
  if (report.set_aside[static_cast<std::size_t>(Flaw::kShifted)] > 0) {
    warnings.emplace_back(
        "before NCCL 2.31, a send to self, as in an all-to-all, spoils some channels' stamps for the rest of that "
        "communicator's "
        "life; upgrade NCCL to measure all of it");
  }
}

Report Attribution::conclude(const Losses& losses) const {
  Report report = totals_;
  report.job = job_;
  report.options = options_;
  report.dropped_records = losses.dropped_records;
  report.incomplete += losses.unmatched;
  report.utc = losses.utc;
  for (const Standing& standing : losses.standings) report.last_heard = std::max(report.last_heard, standing.heard);
  report.links = network_.rows();
  for (Index rank = 0; rank < job_.ranks.size(); ++rank) report.ranks[rank].caused = ledger_.caused_by(rank);
  add_warnings(report, losses);

  report.findings = find_late_ranks(job_, accounts_, roles_, work_, ledger_);
  for (Finding& finding : find_slow_network(job_, accounts_, network_, report.covered()))
    report.findings.push_back(std::move(finding));
  clocks_.conclude(report);
  std::erase_if(report.findings, [&](const Finding& finding) {
    return finding.wait == 0 && std::none_of(finding.ranks.begin(), finding.ranks.end(),
                                             [&](Index rank) { return options_.wants_rank(rank); });
  });
  for (Finding& finding : report.findings) {
    finding.begin = std::max<Nanos>(finding.begin, 0);
    finding.end = std::max(finding.end, finding.begin);
  }
  // A wrong clock costs no time, so it comes after what does.
  std::stable_sort(report.findings.begin(), report.findings.end(), [](const Finding& a, const Finding& b) {
    return std::tie(a.wait, a.false_skew) > std::tie(b.wait, b.false_skew);
  });
  const std::vector<Finding> hangs = find_hangs(job_, options_, losses.standings);
  report.findings.insert(report.findings.begin(), hangs.begin(), hangs.end());
  return report;
}

}  // namespace nccl_skew
