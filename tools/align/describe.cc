#include "describe.h"

namespace nccl_skew {
namespace {

constexpr int kInstants = 17;

void add_statuses(const Placement& placement, Index host, const std::vector<trace::SyncStatus>& statuses,
                  HostAlignment& row) {
  const auto matter = [](const trace::SyncStatus& s) { return std::tuple(s.problem.empty(), s.phc, s.state); };
  const trace::SyncStatus* latest = nullptr;
  for (const trace::SyncStatus& status : statuses) {
    const bool newer =
        latest == nullptr || (status.at > latest->at && placement.job_time(host, status.at) <= placement.end);
    if (status.source == row.source && newer) latest = &status;
    const bool troubled = !status.problem.empty() || status.state > trace::SyncState::kLocked;
    if (troubled && std::ranges::count(row.troubles, matter(status), matter) == 0) row.troubles.push_back(status);
  }
  if (latest != nullptr) row.status = *latest;
}

HostAlignment describe_host(const Placement& placement, const Bounds& bounds, Index host,
                            const std::vector<Nanos>& instants, const std::vector<HostClock::Reading>& references) {
  const HostClock& clock = placement.lines.clocks[host];
  HostAlignment row{.present = true, .source = clock.source(), .doubt = placement.hosts[host].doubt};
  for (std::size_t i = 0; i < instants.size(); ++i) {
    const double time = as_real(instants[i]);
    const HostClock::Reading own = clock.read(row.raw.emplace_back(placement.raw_time(host, time)));
    row.offsets.push_back(host == bounds.reference
                              ? Offset{0, {0, 0}}
                              : Offset{own.value - references[i].value,
                                       bounds.hosts[host].at(time).widened(own.error + references[i].error + 2)});
  }
  for (const HostClock::Step& step : clock.steps())
    row.steps.push_back({to_nanos(placement.job_time(host, step.at)), step.size});
  return row;
}

RankAlignment describe_rank(const Placement& placement, const Bounds& bounds, Index rank) {
  const Index host = placement.job.ranks[rank].host;
  const GpuTimeline& gpu = placement.lines.gpus[rank];
  const TimerMap& timer = *gpu.timer;
  const double middle = (placement.begin + placement.end) / 2;
  const double shift = placement.shifts[rank];
  const double stamp_error = placement.gpu_timers ? as_real(timer.tick()) + bounds.bend : kProfilerStampError;
  RankAlignment row{.present = true,
                    .error = bounds.gpus[rank].at(middle).widened(stamp_error),
                    .host_error = (placement.timer_error(rank, middle) + -shift).widened(as_real(timer.tick()))};
  if (gpu.from_cupti) {
    const auto cover = [&](Interval& error, Interval more) {
      more = (more + -shift).widened(kProfilerStampError);
      error = {std::min(error.lower, more.lower), std::max(error.upper, more.upper)};
    };
    cover(row.error, bounds.hosts[host].at(middle));
    cover(row.host_error, {0, 0});
  }
  if (timer.is_identity()) return row;
  const RawTime end = placement.raw_time(host, placement.end);
  const HostClock::Reading clock = placement.lines.clocks[host].read(end);
  row.timer_offset = {wrapping_sub(timer.offset_at(end), wrapping_sub(clock.value.ns, end.ns)),
                      timer.error_at(end).widened(clock.error)};
  row.timer_offset_at = clock.value;
  for (const TimerPiece& jump : gpu.jumps) {
    if (jump.step != 0) row.steps.push_back({to_nanos(placement.job_time(host, jump.begin)), jump.step});
  }
  return row;
}

template <class Row>
void show_leader(Workers& workers, const std::vector<Index>& own, std::vector<Row>& rows) {
  std::vector<std::pair<Index, Row>> copies;
  for (std::size_t i = 0; i < own.size() && !workers.leads(); ++i) copies.emplace_back(own[i], rows[own[i]]);
  for (auto& [index, row] : workers.to_leader(std::move(copies))) rows[index] = std::move(row);
}

}  // namespace

Alignment describe_alignment(const Shard& shard, const Placement& placement, Bounds bounds, const Evidence& evidence) {
  Workers& workers = shard.workers();
  Alignment out{.reference = bounds.reference,
                .hosts = std::vector<HostAlignment>(shard.job().hosts.size()),
                .ranks = std::vector<RankAlignment>(shard.job().ranks.size()),
                .violations = workers.to_leader(std::move(bounds.violations)),
                .contradictory = bounds.contradictory};
  std::vector<HostClock::Reading> references;
  for (int i = 0; i < kInstants; ++i) {
    out.instants.push_back(to_nanos(placement.begin + (placement.end - placement.begin) * i / (kInstants - 1)));
    references.push_back(placement.read_clock(bounds.reference, as_real(out.instants.back())));
  }
  references = workers.broadcast(std::move(references), shard.home_of_host(bounds.reference));

  for (const Index host : shard.hosts()) {
    if (!placement.lines.hosts_present[host]) continue;
    out.hosts[host] = describe_host(placement, bounds, host, out.instants, references);
    add_statuses(placement, host, evidence.statuses[host], out.hosts[host]);
  }
  for (const Index rank : shard.ranks()) {
    if (placement.lines.gpus[rank].timer) out.ranks[rank] = describe_rank(placement, bounds, rank);
  }
  show_leader(workers, shard.hosts(), out.hosts);
  show_leader(workers, shard.ranks(), out.ranks);
  return out;
}

}  // namespace nccl_skew
