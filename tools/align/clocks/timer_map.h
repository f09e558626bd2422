// The first link of the clock chain: from a GPU's globaltimer to its host's raw clock.
#pragma once

#include <span>

#include "nccl_skew/trace/records.h"
#include "probe_fit.h"

namespace nccl_skew {

inline constexpr auto time_of = [](const trace::TimerSample& s) { return s.after ? s.after : s.before; };
inline constexpr auto is_probed = [](const trace::TimerSample& s) { return s.before && s.after && s.tick_ns > 0; };

// Samples between which the timer did not jump.
struct TimerPiece {
  RawTime begin;  // when it is first known to hold
  Nanos step = 0;
  std::vector<trace::TimerSample> samples;
};

void sort_samples(std::vector<trace::TimerSample>& samples);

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
    const double straight = (moved - line_.value) / (1 + line_.slope);
    return straight - (bends_.empty() ? 0 : between_knots(bends_, straight)) + as_real(origin_ - origin);
  }
  // The timer minus the raw clock: the estimate, and the truth minus the estimate.
  Nanos offset_at(RawTime time) const { return wrapping_add(base_, to_nanos(estimate(as_real(time - origin_)))); }
  Interval error_at(RawTime time) const;
  double rate() const { return line_.slope; }
  // How far the estimate strays from a straight line between these times.
  double bend(RawTime from, RawTime to) const;
  Nanos tick() const { return tick_; }
  bool is_identity() const { return fixed_error_ >= 0; }

 private:
  TimerMap() = default;
  double estimate(double since) const { return line_.at(since) + between_knots(bends_, since); }
  void follow_probe(std::span<const trace::TimerSample> samples);
  Point point(GpuTime stamp, RawTime host) const;

  RawTime origin_;
  Nanos base_ = 0;
  Nanos tick_ = 0;
  Line line_;
  Points bends_;  // from the line, where a probe has shown them
  Corridor corridor_;
  double fixed_error_ = -1;
};

}  // namespace nccl_skew
