#include "holdover.h"

#include "model/report/thresholds.h"

namespace nccl_skew::timesync {

std::optional<Holdover> forecast_holdover(Piece samples, Nanos limit) {
  constexpr std::size_t kMostSamples = 100'000;
  constexpr std::size_t kMostStarts = 1000;
  const auto is_usable = [](const Sample& one) {
    return one.counted && one.lock == Lock::kLocked && !one.summary() && std::isfinite(one.correction_ppb);
  };
  while (!samples.empty() && !is_usable(samples.back())) samples = samples.first(samples.size() - 1);
  samples = samples.last(std::min(samples.size(), kMostSamples));
  const double longest_gap = 8 * as_real(typical_interval(samples));
  std::size_t first = samples.empty() ? 0 : samples.size() - 1;
  while (first > 0 && is_usable(samples[first - 1]) &&
         as_real(samples[first].time - samples[first - 1].time) <= longest_gap)
    --first;
  samples = samples.subspan(first);
  if (samples.size() < threshold::kFewestForHoldover) return std::nullopt;

  std::vector<double> taken_off{0};  // by the daemon, up to each sample
  for (std::size_t i = 1; i < samples.size(); ++i)
    taken_off.push_back(taken_off.back() +
                        samples[i - 1].correction_ppb * as_real(samples[i].time - samples[i - 1].time) / kSecond);
  // A start can show nothing beyond the end of the history.
  const Nanos horizon = (samples.back().time - samples.front().time) / 4;
  Nanos shortest = horizon;
  for (std::size_t start = 0; start < samples.size(); start += samples.size() / kMostStarts + 1) {
    for (std::size_t i = start; i < samples.size() && samples[i].time - samples[start].time <= shortest; ++i) {
      const double held = samples[start].correction_ppb * as_real(samples[i].time - samples[start].time) / kSecond;
      if (std::abs(as_real(samples[i].offset) + taken_off[i] - taken_off[start] - held) > as_real(limit))
        shortest = samples[std::max(i, start + 1) - 1].time - samples[start].time;
    }
  }
  return Holdover{to_nanos(threshold::kHoldoverShare * as_real(shortest)), shortest == horizon};
}

std::optional<Warmth> relate_to_temperature(std::span<const Reading> readings) {
  std::vector<std::pair<double, double>> points;
  std::pair<double, double> sum;
  for (const Reading& reading : readings) {
    if (!reading.millicelsius || !reading.correction_ppb || reading.state != "locked") continue;
    points.emplace_back(as_real(*reading.millicelsius) / 1000, as_real(*reading.correction_ppb));
    sum = {sum.first + points.back().first, sum.second + points.back().second};
  }
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (const auto& [celsius, ppb] : points) {
    const double x = celsius - sum.first / as_real(points.size());
    const double y = ppb - sum.second / as_real(points.size());
    std::tie(xx, xy, yy) = std::tuple(xx + x * x, xy + x * y, yy + y * y);
  }
  constexpr double kLeastVariance = 0.25;  // sensors tell whole degrees
  if (points.size() < threshold::kFewestForHoldover || xx < kLeastVariance * as_real(points.size()) || yy == 0)
    return std::nullopt;
  return Warmth{xy / xx, xy * xy / (xx * yy)};
}

}  // namespace nccl_skew::timesync
