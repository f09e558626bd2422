// Properties of the fits, over random clocks that keep to the stated assumptions. CLOCK_SEEDS sets how many.
#include <gtest/gtest.h>

#include <random>

#include "align/clocks/host_clock.h"
#include "align/clocks/timer_map.h"
#include "align/hosts/estimate.h"
#include "nccl_skew/file.h"

namespace nccl_skew {
namespace {

using trace::TimerSample;

constexpr double kHour = 3600e9;
constexpr Nanos kBoot = 5000 * kSecond;

int seeds(int usually) { return environment("CLOCK_SEEDS").empty() ? usually : std::stoi(environment("CLOCK_SEEDS")); }

struct Dice {
  std::mt19937_64 engine;

  double between(double low, double high) { return std::uniform_real_distribution(low, high)(engine); }
  double scale(double low, double high) { return std::exp(between(std::log(low), std::log(high))); }
  double tail(double mean) { return std::exponential_distribution(1 / mean)(engine); }
  bool chance(double share) { return between(0, 1) < share; }
};

// A clock's offset from the raw clock. Rate and wander reach the given limits, and never pass them.
struct Drifting {
  Drifting(Dice& dice, double drift, double wander, double shortest_period)
      : base(to_nanos(dice.between(-1e18, 1e18))),
        speed(2 * std::numbers::pi / dice.scale(shortest_period, 600e9)),
        phase(dice.between(0, 7)),
        amplitude(wander * (dice.chance(0.3) ? 1 : dice.between(0, 1)) / speed / speed),
        rate((drift - amplitude * speed) * (dice.chance(0.2) ? 1 : dice.between(-1, 1))) {}

  Nanos offset(double time) const {
    return base + to_nanos(rate * time + amplitude * std::sin(speed * time + phase)) + (time >= step_at ? step : 0);
  }
  Nanos read(double time) const { return kBoot + to_nanos(time) + offset(time); }

  Nanos base;
  double speed;
  double phase;
  double amplitude;
  double rate;
  double step_at = kInfinity;
  Nanos step = 0;
};

RawTime raw(double time) { return {kBoot + to_nanos(time)}; }
GpuTime stamp(const Drifting& timer, double time, Nanos tick) {
  const Nanos exact = timer.read(time);
  return {exact - (exact % tick + tick) % tick};
}

TimerSample bracket(Dice& dice, const Drifting& timer, double time, double width, Nanos tick) {
  const double lead = dice.between(0, width);
  return {0, stamp(timer, time, tick), raw(time - lead), raw(time - lead + width), tick};
}

// Every `spacing`, with perhaps an hour of nothing in the middle.
std::vector<double> moments(Dice& dice, int count, double spacing) {
  const int gap_after = dice.chance(0.4) ? static_cast<int>(dice.between(1, count)) : -1;
  std::vector<double> times{0};
  for (int i = 1; i < count; ++i)
    times.push_back(times.back() + spacing * dice.between(0.6, 1.4) + (i == gap_after ? kHour : 0));
  return times;
}

TEST(TimerBounds, HoldTheTruthThroughDriftWanderDelaysTicksStepsAndGaps) {
  int steps = 0;
  int finite = 0;
  for (int seed = 0; seed < seeds(150); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice{std::mt19937_64(seed)};
    Drifting timer(dice, kCrystals.drift, kCrystals.wander, 2e9);
    const Nanos tick = dice.chance(0.5) ? 32 : 1024;
    const std::vector<double> times = moments(dice, static_cast<int>(dice.between(40, 200)), dice.scale(20e6, 1e9));
    const std::size_t step_after = times.size() / 2;
    // A step is visible when it exceeds what drift and backlog explain: in a gap of an hour, that is 720 ms.
    if (dice.chance(0.4)) {
      timer.step_at = (times[step_after] + times[step_after + 1]) / 2;
      timer.step = to_nanos(dice.scale(1e9, 1e13) * (dice.chance(0.5) ? 1 : -1));
      ++steps;
    }
    const double polling = dice.scale(100, 300e3);
    const double backlog = dice.scale(5e3, 2e6);
    const double probes = dice.chance(0.5) ? dice.between(0, 1) : 0;
    std::vector<TimerSample> samples;
    for (const double time : times) {
      samples.push_back({0, stamp(timer, time, tick), {}, raw(time + std::min(dice.tail(polling), 4e6))});
      samples.push_back({0, stamp(timer, time, tick), raw(time - std::min(dice.tail(backlog), 4e6)), {}});
      if (dice.chance(probes)) samples.push_back(bracket(dice, timer, time + 1e6, dice.scale(500, 100e3), tick));
    }

    const std::vector<TimerPiece> pieces = split_at_steps(samples, tick);
    ASSERT_EQ(pieces.size(), timer.step == 0 ? 1U : 2U);
    for (std::size_t piece = 0; piece < pieces.size(); ++piece) {
      const TimerMap map(pieces[piece].samples, tick);
      const double first = piece == 0 ? -2e9 : times[step_after + 1];
      const double last = piece + 1 == pieces.size() ? times.back() + 2e9 : times[step_after];
      for (int query = 0; query < 12; ++query) {
        const double near_evidence = times[static_cast<std::size_t>(dice.between(0, as_real(times.size())))];
        const double time = query % 2 == 0 ? dice.between(first, last) : std::clamp(near_evidence, first, last);
        const Interval error = map.error_at(raw(time));
        const auto truth = as_real(timer.offset(time) - map.offset_at(raw(time)));
        ASSERT_TRUE(truth >= error.lower && truth <= error.upper)
            << truth << " outside " << error.lower << ".." << error.upper << " at " << time;
        finite += error.finite() ? 1 : 0;
      }
    }
  }
  EXPECT_GT(steps, seeds(150) / 4);
  EXPECT_GE(finite, 12 * seeds(150));
}

TEST(HostClockBounds, HoldTheTruthThroughDriftWanderWideBracketsStepsAndGaps) {
  for (int seed = 0; seed < seeds(300); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice{std::mt19937_64(seed)};
    Drifting phc(dice, 200e-6, kCrystals.wander, 2e9);
    const std::vector<double> times = moments(dice, static_cast<int>(dice.between(20, 200)), 130e6);
    if (dice.chance(0.5)) {
      phc.step_at = dice.between(0, times.back());
      phc.step = to_nanos(dice.scale(times.back() > kHour ? 5e9 : 1e8, 2e12) * (dice.chance(0.5) ? 1 : -1));
    }
    const double usual_width = dice.scale(50, 5000);
    std::vector<trace::ClockSample> samples;
    for (const double time : times) {
      const double width = dice.chance(0.02) ? dice.scale(1e4, 1e7) : usual_width;
      const double lead = dice.between(0, width);
      samples.push_back({trace::ClockSource::kPhc, {phc.read(time)}, raw(time - lead), raw(time - lead + width)});
    }
    const HostClock clock(samples, raw(0), raw(times.back()));
    ASSERT_EQ(clock.source(), trace::ClockSource::kPhc);
    ASSERT_EQ(clock.steps().size(), phc.step == 0 ? 0U : 1U);
    for (int query = 0; query < 200; ++query) {
      const double near_evidence =
          times[static_cast<std::size_t>(dice.between(0, as_real(times.size())))] + dice.between(-1e8, 1e8);
      const double time = query % 2 == 0 ? dice.between(-1e9, times.back() + 1e9) : near_evidence;
      const HostClock::Reading reading = clock.read(raw(time));
      ASSERT_LE(std::abs(as_real(phc.read(time) - reading.value.ns)), reading.error) << "at " << time;
    }
  }
}

TEST(HostEstimate, ThousandsOfExitsDoNotOutvoteTheLinksOfTheirHub) {
  constexpr Index kHosts = 2000;
  std::vector<Series> all;
  const auto add = [&](Series series, double value) {
    for (int i = 0; i < 16; ++i) series.points.push_back({i * 1e7, value});
    all.push_back(series);
  };
  // Every clock is right, and the root of a tree leaves first.
  for (Index host = 1; host < kHosts; ++host) {
    add({.from = 0, .to = host, .transfer = 100'000}, 40'000);
    add({.type = Series::kOneWay, .from = host, .to = (host - 1) / 2}, 5'000);
    add({.type = Series::kOneWay, .from = (host - 1) / 2, .to = host}, 5'000);
  }
  Workers alone;
  const auto hosts =
      estimate_hosts(alone, all, std::vector<Line>(kHosts), std::vector<double>(kHosts), 0, kCrystals.drift);
  EXPECT_NEAR(hosts[0].correction.value, hosts[kHosts - 1].correction.value, 1'000);
}

TEST(HostEstimate, TakesNoRateFromExitsThatNoCrystalCouldExplain) {
  const auto rate_from = [](double slope) {
    Series exits{.from = 0, .to = 1};
    for (int i = 0; i < 12; ++i) exits.points.push_back({i * 1e8, i * 1e8 * slope});
    Workers alone;
    const auto hosts = estimate_hosts(alone, {exits}, {{}, {}}, {0, 0}, 0, kCrystals.drift);
    return hosts[0].correction.slope - hosts[1].correction.slope;
  };
  EXPECT_NEAR(rate_from(80e-6), 80e-6, 1e-6);
  EXPECT_EQ(rate_from(980e-6), 0);
}

// The truth is anywhere in each bracket, which is the worst that an honest bracket can be. Wander is up to 11 ppb/s.
double error_at_99th_percentile(bool callbacks) {
  std::vector<double> errors;
  for (int seed = 0; seed < seeds(40); ++seed) {
    Dice dice{std::mt19937_64(seed)};
    const Drifting timer(dice, 100e-6, 11e-18, 120e9);
    std::vector<TimerSample> samples;
    for (int window = 0; window < 60 * 50; ++window) {
      const double time = window * 20e6;
      if (window % 50 == 0) samples.push_back(bracket(dice, timer, time, 2000, 32));
      if (callbacks) samples.push_back({0, stamp(timer, time + 1e6, 32), {}, raw(time + 1e6 + 1500 + dice.tail(2000))});
    }
    const TimerMap map(samples, 32);
    for (int query = 0; query < 200; ++query) {
      const double time = dice.between(0, 59e9);
      errors.push_back(std::abs(map.raw_after(raw(0), {timer.read(time)}) - time));
    }
  }
  const double error = quantile(errors, 0.99);
  std::printf("99th percentile %s callbacks: %.0f ns\n", callbacks ? "with" : "without", error);
  return error;
}

TEST(ProbedEstimate, IsWithin500NsAtThe99thPercentile) { EXPECT_LT(error_at_99th_percentile(true), 500); }
TEST(ProbedEstimate, NeedsNoCallbacks) { EXPECT_LT(error_at_99th_percentile(false), 500); }

}  // namespace
}  // namespace nccl_skew
