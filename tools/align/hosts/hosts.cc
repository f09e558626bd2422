#include "hosts.h"

namespace nccl_skew {
namespace {

struct Reading {
  Index host = 0;
  WallTime value;
  double rate = 0;
};

// Of every host that is present, in order.
std::vector<Reading> read_all(const Shard& shard, const OwnTimelines& lines, const auto& raw_time_of) {
  std::vector<Reading> readings;
  for (const Index host : shard.hosts()) {
    if (lines.hosts_present[host])
      readings.push_back({host, lines.clocks[host].read(raw_time_of(host)).value, lines.clocks[host].rate()});
  }
  readings = shard.workers().to_all(readings);
  std::ranges::sort(readings, {}, &Reading::host);
  return readings;
}

void widen(Stretch& span, const Operation& operation) {
  for (const Call& call : operation.calls) {
    if (call.usable()) span = span.with({call.arrival, call.leave});
  }
}

}  // namespace

void Placement::set_span(Workers& workers, Stretch own) {
  begin = as_real(workers.least(own.begin));
  end = as_real(workers.most(own.end));
  if (begin > end) begin = end = middle;
}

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
  // A slow link delays its messages but hardly their acknowledgements, so those are the better evidence.
  std::vector<Series> acks = ack_series(layout);
  const std::optional<double> latency = find_ack_latency(layout.workers(), acks, job.hosts.size(), middle);
  for (Series& one : acks) one.transfer = latency.value_or(0);
  std::ranges::move(latency ? std::move(acks) : one_way_series(layout), std::back_inserter(series));
  hosts = estimate_hosts(layout.workers(), series, priors, known, middle, gpu_timers ? kCrystals.drift : kInfinity);
  const Line own = hosts[anchor.host].correction;
  for (const Index host : present)
    hosts[host].correction = {hosts[host].correction.value - own.value, hosts[host].correction.slope - own.slope};
}

std::vector<Outcome> Placement::place_events(const Layout& layout) {
  std::vector<Outcome> outcomes(layout.operations().size());
  Stretch span{kMaxTime, kMinTime};
  for_each_operation<Call::kTimes | Call::kWork>(layout.operations(), [&](Index index, Operation& operation) {
    for (Call& call : operation.calls) {
      if (!call.usable()) continue;
      const Line& line = hosts[job.ranks[call.rank].host].correction;
      const auto correct = [&](Nanos& time) { time += to_nanos(line.at(as_real(time) - middle)); };
      correct(call.arrival);
      correct(call.ready);
      correct(call.leave);
      if (call.launched) correct(call.launch);
    }
    outcomes[index].add(operation);
    widen(span, operation);
  });
  layout.collect(outcomes, std::mem_fn(&Outcome::merge));
  set_span(layout.workers(), span);
  for (Wire& wire : layout.segment().wires) {
    wire.begin = to_nanos(job_time(job.ranks[wire.from].host, wire.ready));
    wire.end = to_nanos(job_time(job.ranks[wire.to].host, wire.arrived));
  }
  return outcomes;
}

void Placement::move_events(const Layout& layout, const std::vector<double>& moved) {
  bool gross = false;
  for (const Index rank : layout.shard().ranks()) {
    const Nanos with_host = to_nanos(moved[job.ranks[rank].host]);
    const Nanos in_all = to_nanos(moved[job.ranks[rank].host] + shifts[rank]);
    if (with_host == 0 && in_all == 0) continue;
    gross = gross || std::abs(as_real(in_all)) > (end - begin) / 1000;
    prefetch_calls(layout.calls_of(rank), Call::kTimes);
    for (const CallRef& ref : layout.calls_of(rank)) {
      Call& call = *ref.call;
      if (!call.usable()) continue;
      for (Nanos* time : {&call.arrival, &call.ready, &call.leave}) *time -= in_all;
      if (call.launch != 0) call.launch -= with_host;
    }
  }
  if (layout.workers().any(gross)) {
    Stretch span{kMaxTime, kMinTime};
    for_each_operation<Call::kTimes>(layout.operations(),
                                     [&](Index, const Operation& operation) { widen(span, operation); });
    set_span(layout.workers(), span);
  }
  // From here on a wire begins when both ends were ready, which is what its link is judged by.
  for (Wire& wire : layout.segment().wires) {
    const Index to = job.ranks[wire.to].host;
    wire.begin -= to_nanos(moved[job.ranks[wire.from].host]);
    wire.end -= to_nanos(moved[to]);
    if (wire.free) wire.begin = std::max(wire.begin, to_nanos(job_time(to, wire.free)));
  }
}

Index Placement::choose_reference(const Shard& shard) const {
  const auto readings = read_all(shard, lines, [&](Index host) { return raw_time(host, end); });
  std::vector<double> ahead;
  for (const Reading& reading : readings) ahead.push_back(as_real(reading.value - readings.front().value));
  return readings[median_position(ahead)].host;
}

}  // namespace nccl_skew
