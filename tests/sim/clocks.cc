#include "sim/clocks.h"

namespace sim {

Clocks::Clocks(const Plan& plan, const std::vector<double>& step_starts) : plan_(plan), step_starts_(step_starts) {
  Noise noise(plan.seed ^ 0xc10c);
  const auto wave = [&](double amplitude, double period) {
    return Wave{amplitude, period, noise.uniform(0, 2 * std::numbers::pi)};
  };
  // Its rate changes by up to 11 ppb/s, as with a machine that warms and cools.
  const auto crystal = [&](std::int64_t origin) {
    const double rate = noise.crystal_rate();
    return Crystal{origin, rate, wave(noise.uniform(0, 4 * kUs), 120 * kSec)};
  };
  for (int host = 0; host < plan.hosts(); ++host) {
    raws_.push_back(crystal(std::llround(noise.uniform(1e3, 1e6) * kSec)));
    const double offset = plan.ntp ? noise.uniform(-800 * kUs, 800 * kUs) : noise.uniform(-50, 50);
    walls_.push_back({offset, plan.ntp ? wave(noise.uniform(0, 200 * kUs), 200 * kSec) : wave(50, 5 * kSec)});
  }
  for (int rank = 0; rank < plan.ranks(); ++rank)
    timers_.push_back(crystal(kEpoch + std::llround(noise.uniform(-40, 40) * kSec)));
}

double Clocks::onset(const Fault& fault) const {
  return step_starts_[std::min<std::size_t>(fault.first_step, step_starts_.size() - 1)];
}

nccl_skew::GpuTime Clocks::exact_timer(int rank, double time) const {
  std::int64_t value = timers_[rank].read(time);
  for (const Fault& fault : plan_.faults) {
    if (fault.type == FaultType::kTimerStep && fault.ranks.front() == rank && time >= onset(fault))
      value += std::llround(fault.size);
  }
  return {value};
}

double Clocks::wall_error(int host, double time) const {
  double error = walls_[host].offset + walls_[host].wander.at(time);
  for (const Fault& fault : plan_.faults) {
    if (fault.ranks.empty() || plan_.host_of(fault.ranks.front()) != host) continue;
    const double since = time - onset(fault);
    if (fault.type == FaultType::kClockOffset) error += fault.size;
    if (fault.type == FaultType::kClockOnUtc) error -= 37 * kSec;
    if (fault.type == FaultType::kClockStep && since >= 0) error += fault.size;
    if (fault.type == FaultType::kClockDrift && since >= 0)
      error += fault.size * since / (step_starts_.back() - onset(fault));
  }
  return error;
}

std::vector<nccl_skew::trace::Record> Clocks::readings(int rank, double time, int count, Noise& noise) const {
  using nccl_skew::trace::ClockSample;
  using nccl_skew::trace::ClockSource;
  const int host = plan_.host_of(rank);
  // Beside a PHC on TAI, the system clock is on UTC, and on NTP.
  const nccl_skew::WallTime beside{kEpoch + std::llround(plan_.start) +
                                   std::llround(time - 37 * kSec + 300 * kUs * (host % 3))};
  std::vector<nccl_skew::trace::Record> records{ClockSample{ClockSource::kSystem, plan_.phc ? beside : wall(host, time),
                                                            raw(host, time - 30), raw(host, time + 30)}};
  const auto around = [&](double width) {
    const double lead = noise.uniform(0, width);
    return std::pair(raw(host, time - lead), raw(host, time - lead + width));
  };
  if (plan_.phc && rank % plan_.gpus_per_host == 0) {
    const auto [before, after] = around(600);
    records.emplace_back(ClockSample{ClockSource::kPhc, wall(host, time), before, after});
  }
  if (plan_.probe && count % 10 == 0) {
    const auto [before, after] = around(2 * kUs);
    records.emplace_back(nccl_skew::trace::TimerSample{0, timer(rank, time), before, after, plan_.tick});
  }
  return records;
}

}  // namespace sim
