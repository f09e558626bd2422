// All of the simulator's noise. docs/method/accuracy.md lists it; change the two together, and never to improve a
// score.
#pragma once

#include <cmath>
#include <numbers>
#include <random>
#include <utility>

#include "sim/plan.h"

namespace sim {

// The standard distributions differ between libraries, so a seed would not mean the same job everywhere.
class Noise {
 public:
  explicit Noise(std::uint64_t seed) : engine_(seed * 0x9e3779b97f4a7c15 + 1) {}

  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  double log_uniform(double low, double high) { return low * std::pow(high / low, uniform()); }
  int below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  bool chance(double share) { return uniform() < share; }
  double exponential(double mean) { return -mean * std::log(1 - uniform()); }
  double pareto(double least, double shape) { return least * std::pow(1 - uniform(), -1 / shape); }
  std::uint64_t bits() { return engine_(); }

  // Before every arrival: at least 10 µs, and over 100 µs once in a thousand.
  double arrival() { return pareto(10 * kUs, 3); }
  // From a GPU stamp to its callback, as on the rig: at least 0.7 µs, and 50 µs at the median.
  double polling() { return 0.7 * kUs + exponential(71 * kUs); }
  // How far launches run ahead of the GPU, at the least.
  double backlog() { return log_uniform(0.3 * kMs, 8 * kMs); }
  // A rank's constant delay in leaving.
  double exit_bias() { return uniform(0, 3 * kUs); }
  double channel_stagger() { return uniform(0, 2 * kUs); }
  // How much later a channel that moves no data starts than the one it follows, and how much sooner it stops.
  std::pair<double, double> channel_slack() {
    const std::uint64_t both = engine_();
    return {static_cast<double>(both >> 32) * 0x1p-32 * 2 * kUs,
            static_cast<double>(both & 0xffffffff) * 0x1p-32 * 2 * kUs};
  }
  // A GPU's and a pipeline stage's constant speed.
  double gpu_speed() { return uniform(0.998, 1.002); }
  double stage_speed() { return uniform(0.98, 1.02); }
  // In the shapes that overlap: on each piece of compute, on each call of the host, and before a queued kernel.
  double compute() {
    return 1 + 0.004 * std::sqrt(-2 * std::log(1 - uniform())) * std::cos(2 * std::numbers::pi * uniform());
  }
  double host_call() { return pareto(15 * kUs, 3); }
  double kernel_gap() { return pareto(3 * kUs, 4); }
  // On a network message, beyond the link's latency.
  double message() { return pareto(1 * kUs, 3) - 0.5 * kUs; }
  double link_latency() { return uniform(4 * kUs, 5 * kUs); }
  double crystal_rate() { return uniform(-50e-6, 50e-6); }

 private:
  std::mt19937_64 engine_;
};

inline constexpr double kNetworkBytesPerNs = 25;
inline constexpr double kNvlinkBytesPerNs = 200;

}  // namespace sim
