#include "timesync/attest/attest.h"

#include <gtest/gtest.h>

#include <random>

#include "timesync/holdover/holdover.h"
#include "timesync/host/host.h"

namespace nccl_skew::timesync {
namespace {

Reading sound_reading(int second, const char* source = "a") {
  return {.at_ns = (1'800'000'000 + second) * kSecond,
          .daemon = "ptp4l",
          .state = "locked",
          .source = source,
          .offset_ns = 20,
          .path_delay_ns = 900,
          .second_source = "10.0.0.1",
          .second_offset_ns = 30'000,
          .second_error_ns = 50'000};
}

// Six hosts, of which the first `strayed` walk away from their second source after a minute.
std::vector<TimeFinding> findings_with(int strayed, const char* their_source = "a") {
  Attestor attestor({});
  for (int second = 0; second < 120; ++second) {
    for (int host = 0; host < 6; ++host) {
      Reading reading = sound_reading(second, host < strayed ? their_source : "a");
      if (host < strayed && second > 60) reading.second_offset_ns = (second - 60) * 10'000;
      attestor.observe("node" + std::to_string(host), reading);
    }
  }
  return attestor.findings(true);
}

TEST(Attest, OtherHostsTellABadPathFromABadGrandmaster) {
  EXPECT_TRUE(findings_with(0).empty());
  for (const auto& [strayed, source, kind] : {std::tuple(1, "a", Breach::kDelayAttack),
                                              {6, "a", Breach::kSpoofedReference},
                                              {2, "b", Breach::kRogueGrandmaster}}) {
    const std::vector<TimeFinding> found = findings_with(strayed, source);
    ASSERT_EQ(std::ssize(found), strayed);
    EXPECT_EQ(found.front().kind, kind);
    EXPECT_EQ(found.front().begin, sound_reading(76).at());
  }
}

TEST(Attest, TwoOddReadingsAreNoFindingAndOneEndsAfterFiveSoundOnes) {
  Attestor attestor({.max_clock_class = 6});
  for (int second = 0; const char kind : std::string_view(".77.77..777....7.....")) {
    Reading reading = sound_reading(second++);
    reading.clock_class = kind == '7' ? 7 : 6;
    EXPECT_EQ(attestor.observe("node0", reading), second == 11 || second == 21) << second;
  }
  ASSERT_EQ(attestor.findings(true).size(), 1U);
  EXPECT_FALSE(attestor.findings(true)[0].open);
}

TEST(Attest, APathThatASecondSourceVouchesForWasOnlyChanged) {
  for (const bool vouched : {false, true}) {
    PathWatch path;
    Reading reading;
    for (int second = 0; second < 20; ++second) {
      reading = sound_reading(second);
      reading.path_delay_ns = second < 10 ? 900 : 200'000;
      reading.second_error_ns = vouched ? 1000 : kMillisecond;
      path.fill_in(reading, 100 * kMicrosecond);
    }
    EXPECT_EQ(reading.path_growth_ns, vouched ? 0 : 199'100);
  }
}

// A PI servo over a path that is made longer in one direction, a clock that is stepped, and a source that is lost.
TEST(Bound, HoldsTrueTime) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const auto uniform = [&](double most) { return std::uniform_real_distribution(-most, most)(random); };
    const double attack = std::pow(10, 4 + uniform(2));
    const double ramp = seed % 2 == 0 ? 1 : 90;
    double raw_rate = uniform(80e-6);
    double raw = 1e12;
    double ahead = 0;
    double drift = 0;
    std::vector<double> delays;
    Bounder bounder;
    for (int second = 0; second < 400; ++second) {
      const double extra = attack * std::clamp((second - 100) / ramp, 0.0, 1.0);
      const double out = 1000 + std::abs(uniform(200)) + (seed % 4 < 2 ? extra : 0);
      delays.push_back((out + 1000 + (seed % 4 < 2 ? 0 : extra)) / 2);
      std::vector<double> recent(delays.end() - std::min<std::ptrdiff_t>(std::ssize(delays), 10), delays.end());
      const double delay = median(recent);
      const double offset = ahead + out - delay;
      if (second == 250) ahead += uniform(1e6);
      const Nanos truth = (1'800'000'000 + second) * kSecond;
      const Bound bound = second < 300 ? bounder.follow({to_nanos(raw)}, {truth + to_nanos(ahead)},
                                                        to_nanos(std::abs(offset) + 2 * delay), "a")
                                       : bounder.hold({to_nanos(raw)}).value_or(Bound{});
      for (const double later : {0.0, 1e9}) {
        const RawTime then{to_nanos(raw + later * (1 + raw_rate))};
        ASSERT_LE(std::abs(as_real(bound.time_at(then).ns - truth) - later),
                  as_real(bound.error) + bound.growth * later)
            << seed << " " << second;
      }
      if (second == 99) {
        ASSERT_LT(bound.error, 4000);
      }
      drift += 0.3 * offset;
      ahead -= 0.7 * offset + drift;
      raw += 1e9 * (1 + raw_rate);
      raw_rate += uniform(5e-9);
    }
  }
}

TEST(Holdover, TheForecastHoldsForTheOscillatorsFuture) {
  constexpr Nanos kLimit = 10 * kMicrosecond;
  int held = 0;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    std::normal_distribution<double> noise;
    double crystal = 12'000;
    std::vector<Sample> samples;
    for (int second = 0; second < 2000; ++second)
      samples.push_back({.time = second * kSecond,
                         .offset = to_nanos(20 * noise(random)),
                         .correction_ppb = static_cast<float>((crystal += 2 * noise(random)) + 15 * noise(random))});
    const Nanos lasts = forecast_holdover(samples, kLimit).value_or(Holdover{}).lasts;
    ASSERT_GT(lasts, 30 * kSecond);
    double error = 0;
    for (Nanos time = 0; time < lasts && std::abs(error) <= kLimit; time += kSecond)
      error += (crystal += 2 * noise(random)) - samples.back().correction_ppb;
    held += std::abs(error) <= kLimit ? 1 : 0;
  }
  EXPECT_GE(held, 99);
  EXPECT_FALSE(forecast_holdover(std::vector<Sample>(10), kLimit));
}

TEST(Holdover, DriftIsRelatedToATemperatureThatMoved) {
  std::vector<Reading> readings;
  for (int second = 0; second < 200; ++second) {
    readings.push_back(sound_reading(second));
    readings.back().millicelsius = 50'000 + second / 20 * 1000;
    readings.back().correction_ppb = 9000 - 120 * (second / 20);
  }
  EXPECT_NEAR(relate_to_temperature(readings).value_or(Warmth{}).ppb_per_kelvin, -120, 0.01);
  for (Reading& reading : readings) reading.millicelsius = 50'000;
  EXPECT_FALSE(relate_to_temperature(readings));
}

std::string dpll_message(std::uint32_t type, std::uint32_t status) {
  const std::array<std::uint32_t, 11> words{44,     0x1f,        0,      0,           0x102, 7 << 16 | 8,
                                            status, 8 << 16 | 8, 61'500, 9 << 16 | 8, type};
  return {reinterpret_cast<const char*>(words.data()), sizeof words};
}

TEST(Dpll, TheWorstEthernetClockInUseIsRead) {
  EXPECT_FALSE(read_dpll_dump(dpll_message(1, 4)));
  EXPECT_EQ(read_dpll_dump(dpll_message(2, 3) + dpll_message(2, 1)).value_or(Dpll{}).state, "locked");
  const std::string dump = dpll_message(2, 2) + dpll_message(2, 4);
  EXPECT_EQ(read_dpll_dump(dump).value_or(Dpll{}).state, "holdover");
  EXPECT_EQ(read_dpll_dump(dump).value_or(Dpll{}).millicelsius, 61'500);
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = dump;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    EXPECT_NE(read_dpll_dump(damaged.substr(0, random() % 100)).value_or(Dpll{"none"}).state, "");
  }
}

}  // namespace
}  // namespace nccl_skew::timesync
