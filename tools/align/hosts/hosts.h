// The estimates that put a segment's stamps in job time.
#pragma once

#include "align/clocks/clocks.h"
#include "estimate.h"

namespace nccl_skew {

// Every shard knows all hosts' estimates. It knows timers and clocks only of its own.
struct Placement {
  const Job& job;
  bool gpu_timers;
  const std::vector<RawTime>& origins;
  OwnTimelines lines;
  double middle = as_real(lines.span.begin + lines.span.end) / 2;
  std::vector<Index> present;  // the hosts that took part, and have a clock
  std::vector<HostEstimate> hosts = std::vector<HostEstimate>(job.hosts.size());
  ByRank<double> shifts;  // of a GPU against its host, where causality demands one
  double begin = 0;       // the first arrival and the last leaving, in job time
  double end = 0;

  double job_time(Index host, double rough) const { return rough + hosts[host].correction.at(rough - middle); }
  double job_time(Index host, RawTime time) const { return job_time(host, as_real(time - origins[host])); }
  double job_time(Index rank, GpuTime stamp) const {
    const Index host = job.ranks[rank].host;
    return job_time(host, lines.gpus[rank].timer->raw_after(origins[host], stamp)) - shifts[rank];
  }
  RawTime raw_time(Index host, double time) const {
    const Line& line = hosts[host].correction;
    return origins[host] + to_nanos(middle + (time - middle - line.value) / (1 + line.slope));
  }
  HostClock::Reading read_clock(Index host, double time) const { return lines.clocks[host].read(raw_time(host, time)); }
  Interval timer_error(Index rank, double time) const {
    return lines.gpus[rank].timer->error_at(raw_time(job.ranks[rank].host, time));
  }

  // Finds `present` and `hosts`. `known_offsets` are each host's at the last segment's end.
  void estimate(const Layout& layout, const std::vector<double>& known_offsets);
  // Turns calls' and wires' rough times into job times, and finds `begin` and `end`. Returns the operations'
  // outcomes, without the conclusions, and whole only at their owners.
  std::vector<Outcome> place_events(const Layout& layout);
  // Follows each host's estimate, which has `moved` back by some, and each GPU's `shifts`.
  void move_events(const Layout& layout, const std::vector<double>& moved);
  void set_span(Workers& workers, Stretch own);
  // The host with the median clock.
  Index choose_reference(const Shard& shard) const;
};

}  // namespace nccl_skew
