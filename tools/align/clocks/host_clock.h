// The second link of the clock chain: from a host's raw clock to its PHC, else to its system clock.
//
// Daemons steer and step those, but never the raw clock. So their faults show here directly, and do not disturb the
// alignment of hosts, which is done on raw clocks.
#pragma once

#include <vector>

#include "corridor.h"
#include "model/alignment.h"

namespace nccl_skew {

class HostClock {
 public:
  struct Step {
    RawTime at;
    Nanos size;
  };
  struct Reading {
    WallTime value;
    double error;
  };

  // With no samples the raw clock is the host's clock.
  HostClock() = default;
  HostClock(const std::vector<trace::ClockSample>& samples, RawTime begin, RawTime end);

  trace::ClockSource source() const { return source_; }
  Reading read(RawTime time) const;
  const std::vector<Step>& steps() const { return steps_; }
  // The clock's rate against the raw clock, leaving steps out.
  double rate() const { return rate_; }

 private:
  struct Knot {
    RawTime at;
    Nanos offset;
    double error;
    double rate;  // of the smooth part, up to the next knot
    double bend;  // how far neighbouring rates are from that
    double blur;  // how far the brackets leave that rate in doubt
    bool steps;
  };
  void find_steps();

  trace::ClockSource source_ = trace::ClockSource::kSystem;
  std::vector<Knot> knots_;
  std::vector<Step> steps_;
  double rate_ = 0;
};

}  // namespace nccl_skew
