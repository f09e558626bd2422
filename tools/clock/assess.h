// From samples to figures and verdicts.
#pragma once

#include "clock/series.h"

namespace nccl_skew::timekeeping {

ClockResult assess(Series series, const Limits& limits);

// What a source of evidence hands over.
struct Gathered {
  std::string subject;
  std::vector<Device> devices;
  std::vector<Series> series;
  std::vector<std::string> warnings;
  Skipped skipped;
};

ClockReport assess(Gathered gathered, const Limits& limits);

}  // namespace nccl_skew::timekeeping
