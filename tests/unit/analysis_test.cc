#include <gtest/gtest.h>

#include <sstream>

#include "align/causality.h"
#include "align/clocks/timer_map.h"
#include "sim/noise.h"
#include "text/format.h"
#include "text/json_writer.h"
#include "util/histogram.h"

namespace nccl_skew {
namespace {

TEST(TimerMap, TheTruthIsInsideTheBoundsUnderRandomDriftWanderAndDelay) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    sim::Noise noise(seed);
    const double drift = noise.uniform(-190e-6, 190e-6);
    const double bend = noise.uniform(-1, 1) * kCrystals.wander / 2;
    const Nanos tick = noise.chance(0.5) ? 32 : 1024;
    const auto offset = [&](double time) {
      return 1'700'000'000 * kSecond + to_nanos(drift * time + bend * time * time);
    };
    std::vector<trace::TimerSample> samples;
    double time = 1e9;
    for (int i = 0; i < 300; ++i) {
      time += noise.log_uniform(1e5, 3e8);
      const GpuTime stamp{(to_nanos(time) + offset(time)) / tick * tick};
      samples.push_back(i % 2 == 0 ? trace::TimerSample{0, stamp, {}, {to_nanos(time + noise.polling())}}
                                   : trace::TimerSample{0, stamp, {to_nanos(time - noise.log_uniform(5e3, 8e6))}, {}});
    }
    const auto pieces = split_at_steps(samples, tick);
    ASSERT_EQ(pieces.size(), 1U) << seed;
    const TimerMap map(pieces[0].samples, tick);
    for (int i = 0; i < 20; ++i) {
      const double at = noise.uniform(0, time + 3e9);
      const double error = as_real(offset(at) - map.offset_at({to_nanos(at)}));
      const Interval bounds = map.error_at({to_nanos(at)});
      ASSERT_TRUE(bounds.finite() && bounds.lower <= error && error <= bounds.upper) << seed;
    }
  }
}

TEST(Causality, BoundsAddAlongPathsAndAContradictionGivesNone) {
  Causality causality(0, 1000, {0, 0});
  std::vector<Inequality> all;
  const auto errors_at = [&](double time) {
    causality.drain([&](Index from, Index to, const Points& ceiling) {
      add_inequality(all, from, to, most_at(ceiling, time, {0, 0}));
    });
    return bound_errors(4, all, 0);
  };
  causality.precedes(0, 100, 1, 110);
  causality.precedes(1, 100, 2, 120);
  causality.precedes(2, 100, 0, 130);
  const std::vector<Interval> errors = errors_at(100);
  EXPECT_NEAR(errors[2].upper, 30, 8);
  EXPECT_NEAR(errors[1].lower, -50, 8);
  EXPECT_FALSE(errors[3].finite());
  causality.precedes(1, 200, 0, 100);
  EXPECT_TRUE(errors_at(100).empty());
}

TEST(Histogram, AValueComesBackExactlyOrToAPartInAHundredMillion) {
  for (const Nanos value :
       {Nanos{0}, Nanos{-63}, Nanos{513}, Nanos{-250'000'001}, 3600 * kSecond + 1, kMaxTime, kMinTime}) {
    Histogram one;
    for (int i = 0; i < 1000; ++i) one.add(value);
    EXPECT_NEAR(as_real(one.quantile(0.5)), as_real(value),
                std::abs(as_real(value)) > 1e9 ? std::abs(as_real(value)) * 1e-8 : 0);
  }
}

TEST(Histogram, QuantilesAreCloseAndMergingIsExact) {
  Histogram whole;
  std::array<Histogram, 2> parts;
  for (Nanos value = -1000; value <= 9000; ++value) {
    whole.add(value * 100);
    parts[value % 3 == 0 ? 0 : 1].add(value * 100);
  }
  parts[1].merge(parts[0]);
  EXPECT_NEAR(as_real(whole.quantile(0.5)), 400'000, 25'000);
  EXPECT_EQ(whole.max(), 900'000);
  for (const double share : {0.0, 0.05, 0.5, 0.99}) EXPECT_EQ(parts[1].quantile(share), whole.quantile(share));
}

TEST(Format, NumbersReadWell) {
  EXPECT_EQ(format_duration(41.04e6), "41.0 ms");
  EXPECT_EQ(format_duration(999'700), "1.00 ms");
  EXPECT_EQ(format_span(79.8e6, 80.3e6), "79.8 to 80.3 ms");
  EXPECT_EQ(format_span(131e3, kInfinity), "at least 131 µs");
  EXPECT_EQ(format_ranges({3, 0, 1, 2, 7}), "0-3,7");
  EXPECT_EQ(format_ranges({0, 8, 16, 24, 32}), "0-32/8");
}

TEST(Format, UsersTextStaysText) {
  EXPECT_EQ(printable("é\x1b[2J\n\xff"), "é\\x1b[2J\\x0a\\xff");
  std::ostringstream out;
  JsonWriter json(out);
  json.array([&] {
    json.value("</script>\"\n\xff");
    json.value(Total{1} << 70);
  });
  EXPECT_EQ(out.str(), R"(["\u003c/script\u003e\"\u000a\ufffd",1180591620717411303424])");
}

}  // namespace
}  // namespace nccl_skew
