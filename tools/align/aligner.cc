#include "align/aligner.h"

#include "align/describe.h"

namespace nccl_skew {
namespace {

Segment split_off(Segment& segment, Turn turn) {
  auto& operations = segment.operations;
  const auto from = std::ranges::lower_bound(operations, turn, {}, &Operation::turn);
  const auto first = static_cast<Index>(from - operations.begin());
  Segment rest{.operations = {std::make_move_iterator(from), std::make_move_iterator(operations.end())},
               .crowded = segment.crowded};
  operations.erase(from, operations.end());
  const auto later = [&](const Wire& wire) { return wire.operation >= first; };
  std::ranges::copy_if(segment.wires, std::back_inserter(rest.wires), later);
  std::erase_if(segment.wires, later);
  for (Wire& wire : rest.wires) wire.operation -= first;
  return rest;
}

// Another tool's traces are analysed by one shard, which has every visit.
std::optional<Turn> find_imported_jump(const Layout& layout) {
  const auto& operations = layout.operations();
  const auto jump = find_jump(exit_series(layout));
  if (!jump) return std::nullopt;
  const auto first =
      std::ranges::find_if(operations, [&](const Operation& op) { return as_real(op.visits.front().leave) > *jump; });
  return first == operations.begin() || first == operations.end() ? std::nullopt : std::optional(first->turn());
}

}  // namespace

Aligner::Aligner(const Shard& shard) : shard_(shard), job_(shard.job()), known_offsets_(job_.hosts.size()) {
  for (const Host& host : job_.hosts) origins_.push_back(host.origin);
}

std::variant<Alignment, Segment> Aligner::align(const Layout& layout, Evidence& evidence, bool may_split) {
  Timelines lines = fit_timelines(layout, origins_, evidence);
  if (may_split && lines.jump) return split_off(layout.segment(), *lines.jump);
  place_roughly(layout, origins_, evidence, lines);
  if (const auto jump = may_split && job_.imported ? find_imported_jump(layout) : std::nullopt)
    return split_off(layout.segment(), *jump);

  Placement placement{.job = job_, .origins = origins_, .lines = std::move(lines), .shifts = ByRank<double>(shard_)};
  placement.estimate(layout, known_offsets_);
  if (placement.present.empty()) {
    return Alignment{.hosts = std::vector<HostAlignment>(job_.hosts.size()),
                     .ranks = std::vector<RankAlignment>(job_.ranks.size())};
  }
  placement.place_events(layout);
  Bounds bounds = find_bounds(layout, placement);
  placement.place_events(layout);
  // From here on a wire begins when both ends were ready, which is what its link is judged by.
  for (Wire& wire : layout.segment().wires) {
    if (wire.free) wire.begin = std::max(wire.begin, to_nanos(placement.job_time(job_.ranks[wire.to].host, wire.free)));
  }
  Alignment alignment = describe_alignment(shard_, placement, std::move(bounds), evidence);

  for (Index host = 0; host < job_.hosts.size(); ++host) {
    if (alignment.hosts[host].present) known_offsets_[host] = as_real(alignment.hosts[host].offsets.back().estimate);
    const double end = as_real(placement.lines.span.end) - placement.middle;
    origins_[host] = origins_[host] - to_nanos(placement.hosts[host].correction.at(end));
  }
  known_offsets_ = layout.team().broadcast(std::move(known_offsets_));
  return alignment;
}

void Aligner::forget(Evidence& evidence, Nanos before, bool crowded) const {
  // A few samples always stay, to carry a clock over an idle gap.
  const auto trim = [&](auto& samples, Index host, auto time, Nanos reach) {
    constexpr std::ptrdiff_t kKept = 16;
    const RawTime limit = origins_[host] + (before - reach);
    const auto kept = samples.end() - std::min(kKept, std::ssize(samples));
    samples.erase(std::remove_if(samples.begin(), kept, [&](const auto& sample) { return time(sample) < limit; }),
                  kept);
  };
  const Nanos reach = margin_of(crowded) * 5 / 2;
  for (const Index rank : shard_.ranks()) {
    auto& samples = evidence.timers[rank];
    trim(samples, job_.ranks[rank].host, time_of, std::ranges::any_of(samples, is_probed) ? kProbeReach : reach);
  }
  for (const Index host : shard_.hosts()) {
    trim(
        evidence.clocks[host], host, [](const trace::ClockSample& sample) { return sample.before; }, reach);
    trim(
        evidence.statuses[host], host, [](const trace::SyncStatus& status) { return status.at; }, reach);
  }
}

}  // namespace nccl_skew
