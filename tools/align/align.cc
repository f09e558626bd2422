#include "align.h"

#include "describe.h"

namespace nccl_skew {
namespace {

Segment split_off(Segment& segment, Turn turn) {
  std::vector<Index> earlier;
  std::vector<Index> later;
  for (Index i = 0; i < segment.operations.size(); ++i)
    (segment.operations[i].turn() < turn ? earlier : later).push_back(i);
  Segment rest{std::vector<Operation>(segment.operations.size()), segment.wires, segment.crowded, segment.sees};
  for (const Index i : later) rest.operations[i] = std::move(segment.operations[i]);
  rearrange(segment, earlier);
  rearrange(rest, later);
  return rest;
}

// With no clock samples, only the operations show a step. Such a source has one shard, which has every call.
std::optional<Turn> find_unsampled_jump(const Layout& layout) {
  const auto jump = find_jump(exit_series(layout));
  if (!jump) return std::nullopt;
  const auto& operations = layout.operations();
  const auto& order = layout.by_turn();
  const auto first =
      std::ranges::find_if(order, [&](Index i) { return as_real(operations[i].calls.front().leave) > *jump; });
  return first == order.begin() || first == order.end() ? std::nullopt : std::optional(operations[*first].turn());
}

}  // namespace

Aligner::Aligner(const Shard& shard) : shard_(shard), job_(shard.job()), known_offsets_(job_.hosts.size()) {
  for (const Host& host : job_.hosts) origins_.push_back(host.origin);
}

std::variant<Alignment, Segment> Aligner::align(const Layout& layout, Evidence& evidence, bool may_split) {
  OwnTimelines lines = fit_timelines(layout, origins_, evidence);
  if (may_split && lines.jump) return split_off(layout.segment(), *lines.jump);
  place_roughly(layout, origins_, evidence, lines);
  if (const auto jump = may_split && !layout.sees().gpu_timers ? find_unsampled_jump(layout) : std::nullopt)
    return split_off(layout.segment(), *jump);

  Placement placement{.job = job_,
                      .gpu_timers = layout.sees().gpu_timers,
                      .origins = origins_,
                      .lines = std::move(lines),
                      .shifts = ByRank<double>(shard_)};
  placement.estimate(layout, known_offsets_);
  if (placement.present.empty()) {
    return Alignment{.hosts = std::vector<HostAlignment>(job_.hosts.size()),
                     .ranks = std::vector<RankAlignment>(job_.ranks.size())};
  }
  Bounds bounds = find_bounds(layout, placement);
  Alignment alignment = describe_alignment(shard_, placement, std::move(bounds), evidence);

  for (Index host = 0; host < job_.hosts.size(); ++host) {
    if (alignment.hosts[host].present) known_offsets_[host] = as_real(alignment.hosts[host].offsets.back().estimate);
    const double end = as_real(placement.lines.span.end) - placement.middle;
    origins_[host] = origins_[host] - to_nanos(placement.hosts[host].correction.at(end));
  }
  known_offsets_ = layout.workers().broadcast(std::move(known_offsets_));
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
  const Nanos reach = crowded ? margin_of(job_, true) : 5 * kSecond;
  for (const Index rank : shard_.ranks()) {
    auto& samples = evidence.timers[rank];
    // They are nearly in order, and among many short segments not worth moving after each.
    const RawTime limit = origins_[job_.ranks[rank].host] + (before - (crowded ? 2 : 1) * reach);
    if (samples.empty() || time_of(samples.front()) >= limit) continue;
    prefetch(samples);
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
