// Every clock of a simulated job, as a function of true time.
#pragma once

#include "nccl_skew/trace/records.h"
#include "sim/noise.h"

namespace sim {

class Clocks {
 public:
  // `step_starts` place the faults in time. Its last entry is the job's end.
  Clocks(const Plan& plan, const std::vector<double>& step_starts);

  nccl_skew::RawTime raw(int host, double time) const { return {raws_[host].read(time)}; }
  nccl_skew::WallTime wall(int host, double time) const {
    return {kEpoch + std::llround(plan_.start) + std::llround(time + wall_error(host, time))};
  }
  // Before rounding down to the tick.
  nccl_skew::GpuTime exact_timer(int rank, double time) const;
  nccl_skew::GpuTime timer(int rank, double time) const {
    return {exact_timer(rank, time).ns / plan_.tick * plan_.tick};
  }
  double wall_error(int host, double time) const;

  // What a rank's process samples at the `count`th of its turns, which come ten a second.
  std::vector<nccl_skew::trace::Record> readings(int rank, double time, int count, Noise& noise) const;

 private:
  static constexpr std::int64_t kEpoch = 1'800'000'000 * nccl_skew::kSecond;

  struct Wave {
    double amplitude = 0;
    double period = 1;
    double phase = 0;

    double at(double time) const { return amplitude * std::sin(2 * std::numbers::pi * time / period + phase); }
  };
  struct Crystal {
    std::int64_t origin;
    double rate;
    Wave wander;

    std::int64_t read(double time) const { return origin + std::llround(time * (1 + rate) + wander.at(time)); }
  };
  struct Steering {
    double offset;
    Wave wander;
  };
  double onset(const Fault& fault) const;

  Plan plan_;
  std::vector<double> step_starts_;
  std::vector<Crystal> raws_;
  std::vector<Crystal> timers_;
  std::vector<Steering> walls_;
};

}  // namespace sim
