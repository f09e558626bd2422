// The first link of the clock chain: from a GPU's globaltimer to its host's raw clock.
#pragma once

#include <span>

#include "align/corridor.h"
#include "nccl_skew/trace/records.h"

namespace nccl_skew {

inline RawTime time_of(const trace::TimerSample& sample) { return sample.after ? sample.after : sample.before; }

// Samples between which the timer did not jump.
struct TimerPiece {
  RawTime begin;  // when it is first known to hold
  Nanos step = 0;
  std::vector<trace::TimerSample> samples;
};

// A sample that contradicts those before it starts a new piece if those after it agree, and is dropped if not.
std::vector<TimerPiece> split_at_steps(std::vector<trace::TimerSample> samples, Nanos tick);

class TimerMap {
 public:
  // For stamps that another tool has put on the host's clock, to within `error`.
  static TimerMap identity(double error);
  // From one piece, which must have a sample with an `after`.
  TimerMap(std::span<const trace::TimerSample> samples, Nanos tick);

  // The estimated raw time of a stamp, after `origin`.
  double raw_after(RawTime origin, GpuTime stamp) const {
    const double moved = as_real(wrapping_sub(wrapping_sub(stamp.ns, base_), origin_.ns));
    return (moved - line_.value) / (1 + line_.slope) + as_real(origin_ - origin);
  }
  // The timer minus the raw clock: the estimate, and the truth minus the estimate.
  Nanos offset_at(RawTime time) const { return wrapping_add(base_, to_nanos(line_.at(as_real(time - origin_)))); }
  Interval error_at(RawTime time) const;
  Nanos tick() const { return tick_; }

 private:
  TimerMap() = default;

  RawTime origin_;
  Nanos base_ = 0;
  Nanos tick_ = 0;
  Line line_;
  Corridor corridor_;
  double fixed_error_ = -1;
};

}  // namespace nccl_skew
