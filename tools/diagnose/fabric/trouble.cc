#include "trouble.h"

namespace nccl_skew {

namespace {

using enum Signal;

constexpr std::array kWatched{kPeakDepth, kDiscardsOut, kEcnMarks, kPausesIn, kErrorsIn, kDiscardsIn};
using Levels = std::array<double, kWatched.size()>;

Trouble::Kind kind_of(Signal signal) {
  return signal == kErrorsIn ? Trouble::kErrors : signal == kDiscardsIn ? Trouble::kInputDiscards : Trouble::kQueue;
}

Series watched(const Scene& scene, const PortRef& port, Signal signal) {
  if (signal == kPeakDepth) return depths_of(scene, port);
  return signal == kPausesIn   ? pauses_of(scene, port)
         : signal == kErrorsIn ? errors_of(scene, port)
                               : scene.series(port, signal);
}

std::optional<double> quantile_of(Series series, double share) {
  std::erase_if(series, [](double value) { return std::isnan(value); });
  return only_if(!series.empty(), quantile(series, share));
}

// An idle port says nothing of what is usual under load.
Levels usual_levels(const Scene& scene) {
  constexpr double kBusy = 0.02;
  std::vector<double> octets;
  for (const PortRef& port : scene.ports())
    octets.push_back(mean_of(scene.series(port, kOctetsOut), scene.all_bins()).value_or(0));
  const double most = octets.empty() ? 0 : std::ranges::max(octets);
  Levels levels{};
  for (std::size_t i = 0; i < kWatched.size(); ++i) {
    std::vector<double> medians;
    for (std::size_t port = 0; port < octets.size(); ++port) {
      if (octets[port] < kBusy * most) continue;
      if (const auto own = quantile_of(watched(scene, scene.ports()[port], kWatched[i]), 0.5)) medians.push_back(*own);
    }
    // One or two cannot tell what is usual.
    levels[i] = medians.size() > 2 ? quantile(medians, 0.4) : 0;
  }
  return levels;
}

// For how long a queue holds each packet, which by Little's law is its mean depth over its rate. That mean is sampled,
// so this is known only while the queue stands.
Series queueing_times(const Scene& scene, const PortRef& port) {
  const Series peaks = depths_of(scene, port);
  const Series octets = scene.series(port, kOctetsOut);
  Series times = scene.series(port, kMeanDepth);
  for (const std::size_t bin : scene.all_bins()) {
    const bool stands = octets[bin] > 0 && times[bin] >= threshold::kStandingDepth * peaks[bin];
    times[bin] = stands ? times[bin] / octets[bin] * as_real(scene.links().width) : 0;
  }
  return times;
}

std::optional<Trouble> examine(const Scene& scene, const PortRef& port, Trouble::Kind kind, const Levels& usual) {
  enum State { kUnseen, kCalm, kTroubled };
  Trouble trouble{kind, &port};
  const Series waits = kind == Trouble::kQueue ? queueing_times(scene, port) : Series();
  std::vector<State> states(scene.all_bins().size());
  for (std::size_t i = 0; i < kWatched.size(); ++i) {
    if (kind_of(kWatched[i]) != kind) continue;
    const Series series = watched(scene, port, kWatched[i]);
    const bool depth = is_depth(kWatched[i]);
    const double own =
        quantile_of(series, 0.95).value_or(0) * (depth ? threshold::kShareOfWorstDepth : threshold::kShareOfWorstCount);
    for (const std::size_t bin : scene.all_bins()) {
      const double least = depth && waits[bin] < threshold::kShortestQueueing ? threshold::kShallowestQueue : 0;
      const double limit = std::max({threshold::kAboveOtherPorts * usual[i], own, least});
      if (series[bin] > limit) trouble.signals.insert(kWatched[i]);
      if (!std::isnan(series[bin])) states[bin] = std::max(states[bin], series[bin] > limit ? kTroubled : kCalm);
    }
  }
  if (trouble.signals.empty()) return std::nullopt;
  for (const std::size_t bin : scene.all_bins()) {
    if (states[bin] != kUnseen) (states[bin] == kCalm ? trouble.calm : trouble.bins).push_back(bin);
  }
  if (trouble.signals.contains(kPeakDepth)) {
    trouble.depth = mean_of(depths_of(scene, port), trouble.bins).value_or(0);
    trouble.queueing = median(to_vector(trouble.bins, [&](std::size_t bin) { return waits[bin]; }));
  } else if (trouble.signals.size() == 1) {
    const double count = sum_of(watched(scene, port, *trouble.signals.begin()), trouble.bins).value_or(0);
    const double octets =
        sum_of(larger(scene.series(port, kOctetsIn), scene.series(port, kOctetsOut)), trouble.bins).value_or(0);
    trouble.faint = count < std::max(threshold::kFewestErrors, threshold::kLowestErrorRate * octets);
  }
  return trouble;
}

}  // namespace

Series pauses_of(const Scene& scene, const PortRef& port) {
  const PortRef* far = scene.far_end(port);
  return far != nullptr ? larger(scene.series(port, kPausesIn), scene.series(*far, kPausesOut))
                        : scene.series(port, kPausesIn);
}

Series errors_of(const Scene& scene, const PortRef& port) {
  return larger(scene.series(port, kErrorsIn), scene.series(port, kErrorsOut));
}

Series depths_of(const Scene& scene, const PortRef& port, const std::string* queue) {
  return larger(scene.series(port, kPeakDepth, queue), scene.series(port, kMeanDepth, queue));
}

std::vector<Trouble> find_troubles(const Scene& scene) {
  constexpr std::size_t kMost = 256;
  const Levels usual = usual_levels(scene);
  std::vector<Trouble> all;
  for (const PortRef& port : scene.ports()) {
    for (const Trouble::Kind kind : {Trouble::kQueue, Trouble::kErrors, Trouble::kInputDiscards}) {
      if (auto trouble = port.hop.dead_end ? std::nullopt : examine(scene, port, kind, usual))
        all.push_back(std::move(*trouble));
    }
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const Trouble& t) { return std::tuple(!t.faint, t.kind != Trouble::kQueue, t.depth); });
  all.resize(std::min(all.size(), kMost));
  return all;
}

}  // namespace nccl_skew
