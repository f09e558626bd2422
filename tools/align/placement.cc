#include "align/placement.h"

namespace nccl_skew {
namespace {

struct Reading {
  Index host = 0;
  WallTime value;
  double rate = 0;
};

// Of every host that is present, in order.
std::vector<Reading> read_all(const Shard& shard, const Timelines& lines, const auto& raw_time_of) {
  std::vector<Reading> readings;
  for (const Index host : shard.hosts()) {
    if (lines.hosts_present[host])
      readings.push_back({host, lines.clocks[host].read(raw_time_of(host)).value, lines.clocks[host].rate()});
  }
  readings = shard.team().to_all(readings);
  std::ranges::sort(readings, {}, &Reading::host);
  return readings;
}

}  // namespace

void Placement::estimate(const Layout& layout, const std::vector<double>& known_offsets) {
  const auto readings = read_all(layout.shard(), lines, [&](Index host) { return origins[host] + to_nanos(middle); });
  if (readings.empty()) return;
  const Reading& anchor = readings.front();
  std::vector<Line> priors(job.hosts.size());
  std::vector<double> known(job.hosts.size());
  for (const auto& [host, value, rate] : readings) {
    present.push_back(host);
    priors[host] = {as_real(value - anchor.value), rate - anchor.rate};
    known[host] = known_offsets[host] - known_offsets[anchor.host];
  }
  std::vector<Series> series = exit_series(layout);
  std::ranges::move(one_way_series(layout), std::back_inserter(series));
  hosts = estimate_hosts(layout.team(), series, priors, known, middle, job.imported ? kInfinity : kCrystals.drift);
  const Line own = hosts[anchor.host].correction;
  for (const Index host : present)
    hosts[host].correction = {hosts[host].correction.value - own.value, hosts[host].correction.slope - own.slope};
}

void Placement::place_events(const Layout& layout) {
  Stretch span{kMaxTime, kMinTime};
  for (Operation& operation : layout.operations()) {
    for (Visit& visit : operation.visits) {
      if (!visit.usable()) continue;
      const Index host = job.ranks[visit.rank].host;
      const TimerMap& timer = *lines.gpus[visit.rank].timer;
      const double shift = shifts[visit.rank];
      const auto place = [&](GpuTime stamp) {
        return to_nanos(job_time(host, timer.raw_after(origins[host], stamp)) - shift);
      };
      visit.arrival = place(visit.start);
      visit.ready = place(visit.all_started);
      visit.leave = place(visit.stop);
      if (visit.launched) visit.launch = to_nanos(job_time(host, visit.launched));
      span = {std::min(span.begin, visit.arrival), std::max(span.end, visit.leave)};
    }
  }
  begin = as_real(layout.team().least(span.begin));
  end = as_real(layout.team().most(span.end));
  if (begin > end) begin = end = middle;
  for (Wire& wire : layout.segment().wires) {
    wire.begin = to_nanos(job_time(job.ranks[wire.from].host, wire.ready));
    wire.end = to_nanos(job_time(job.ranks[wire.to].host, wire.arrived));
  }
}

Index Placement::choose_reference(const Shard& shard) const {
  const auto readings = read_all(shard, lines, [&](Index host) { return raw_time(host, end); });
  std::vector<double> ahead;
  for (const Reading& reading : readings) ahead.push_back(as_real(reading.value - readings.front().value));
  return readings[median_position(ahead)].host;
}

}  // namespace nccl_skew
