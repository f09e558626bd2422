#include "series.h"

namespace nccl_skew::timesync {

Nanos typical_interval(Piece samples) {
  std::vector<Nanos> intervals;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    if (samples[i].time > samples[i - 1].time) intervals.push_back(samples[i].time - samples[i - 1].time);
  }
  // Logs round their times, so that 128 samples a second are 7 or 8 ms apart. The median only says which to average.
  const double middle = as_real(quantile(intervals, 0.5));
  double sum = 0;
  double count = 0;
  for (const Nanos interval : intervals) {
    if (std::abs(as_real(interval) - middle) > middle / 2) continue;
    sum += as_real(interval);
    ++count;
  }
  return count > 0 ? to_nanos(sum / count) : 0;
}

}  // namespace nccl_skew::timesync
