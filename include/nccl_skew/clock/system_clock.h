#pragma once

#include "nccl_skew/trace/records.h"

namespace nccl_skew::clock {

// The system clock between two readings of the raw clock: the narrowest of three, in case one was interrupted.
inline trace::ClockSample sample_system_clock() {
  trace::ClockSample best;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const RawTime before = raw_now();
    const WallTime value = system_now();
    const RawTime after = raw_now();
    if (attempt == 0 || after - before < best.after - best.before)
      best = {trace::ClockSource::kSystem, value, before, after};
  }
  return best;
}

}  // namespace nccl_skew::clock
