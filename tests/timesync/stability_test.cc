#include "timesync/stability/stability.h"

#include <gtest/gtest.h>

#include <random>

#include "sim/scratch.h"
#include "sim/simulate.h"
#include "sources/sources.h"
#include "timesync/assess/assess.h"
#include "timesync/gather/from_trace.h"
#include "timesync/stability/drift.h"

namespace nccl_skew::timesync {
namespace {

Runs phase_of(const std::vector<double>& frequencies, double mean = 0) {
  Runs runs{{0}};
  for (const double frequency : frequencies) runs[0].push_back(runs[0].back() + frequency - mean);
  return runs;
}

// The test sets of NIST SP 1065.
const std::vector<double> kNbs{892, 809, 823, 798, 671, 644, 883, 903, 677};
std::vector<double> thousand_points() {
  std::vector<double> values;
  for (std::int64_t n = 1234567890; values.size() < 1000; n = 16807 * n % 2147483647)
    values.push_back(as_real(n) / 2147483647);
  return values;
}

TEST(Stability, DeviationsMatchNistsVectorsToSixDigits) {
  struct Vector {
    std::vector<double> frequencies;
    std::size_t m;
    double plain, overlapping, modified, time;
  };
  for (const Vector& v : {Vector{kNbs, 1, 91.22945, 91.22945, 91.22945, 52.67135},
                          {kNbs, 2, 115.8082, 85.95287, 74.78849, 86.35831},
                          {thousand_points(), 1, 0.2922319, 0.2922319, 0.2922319, 0.1687202},
                          {thousand_points(), 10, 0.09965736, 0.09159953, 0.06172376, 0.3563623},
                          {thousand_points(), 100, 0.03897804, 0.03241343, 0.02170921, 1.253382}}) {
    const Runs runs = phase_of(v.frequencies);
    EXPECT_NEAR(*adev(runs, v.m, v.m) / v.plain, 1, 5e-7) << v.m;
    EXPECT_NEAR(*adev(runs, v.m) / v.overlapping, 1, 5e-7) << v.m;
    EXPECT_NEAR(*tdev(runs, v.m) / v.time, 1, 5e-7) << v.m;
    EXPECT_NEAR(std::sqrt(3) * *tdev(runs, v.m) / as_real(v.m) / v.modified, 1, 5e-7) << v.m;
  }
}

TEST(Stability, MtieMatchesItsVectorToFiveDigits) {
  const std::vector<double> frequencies = thousand_points();
  const Runs runs = phase_of(frequencies, std::accumulate(frequencies.begin(), frequencies.end(), 0.0) / 1000);
  std::size_t m = 1;
  for (const double expected : {0.50597, 1.2984, 2.2922, 2.9949, 4.4550, 6.5989, 6.8061, 7.8205}) {
    EXPECT_NEAR(*mtie(runs, m), expected, expected < 1 ? 5e-6 : 5e-5) << m;
    m = 2 * m + 1;
  }
}

TEST(Stability, MtieIsTheWidestOfEveryWindow) {
  std::mt19937 random(1);
  for (std::size_t size = 1; size < 40; ++size) {
    Runs runs(1);
    while (runs[0].size() < size) runs[0].push_back(as_real(random() % 1000));
    for (std::ptrdiff_t m = 1; m < std::ssize(runs[0]); ++m) {
      double widest = 0;
      for (auto first = runs[0].begin(); first + m < runs[0].end(); ++first)
        widest = std::max(widest, *std::max_element(first, first + m + 1) - *std::min_element(first, first + m + 1));
      ASSERT_EQ(mtie(runs, m), widest) << size << " " << m;
    }
    EXPECT_FALSE(mtie(runs, size));
  }
}

TEST(Stability, ShortHolesAreFilledAndLongOnesCutTheRun) {
  std::vector<Sample> samples;
  for (const Nanos second : {0, 1, 4, 5, 20, 21}) samples.push_back({second * kSecond, 1000 + 10 * second});
  EXPECT_EQ(resample({samples}, kSecond, 0), (Runs{{0, 10, 20, 30, 40, 50}, {200, 210}}));
  EXPECT_NEAR(*mtie(resample({samples}, kSecond, 10), 5), 0, 1e-9);
}

TEST(Stability, MtieNeverFallsThoughOnlyACalmRunIsLongEnough) {
  const auto points = stability_of({{0, 500}, {0, 1, 2, 3, 4, 5}}, kSecond);
  ASSERT_EQ(points.size(), 3);
  EXPECT_EQ(points.back().mtie_ns, 500);
}

// Whatever the noise and the length, a verdict may be "too coarse" but never the wrong one.
TEST(Drift, IsNeverJudgedOnTheWrongSideOfTheLimit) {
  std::mt19937 random(2);
  std::uniform_real_distribution<double> share;
  std::array<int, 4> verdicts{};
  for (int round = 0; round < 2000; ++round) {
    const double ppb = 400 * share(random) - 200;
    std::normal_distribution<double> noise(0, std::pow(10, 5 * share(random)));
    std::vector<Sample> samples(static_cast<std::size_t>(3 * std::pow(300, share(random))));
    for (Nanos i = 0; Sample & sample : samples) {
      sample = {i * kSecond, to_nanos(ppb * as_real(i) + noise(random))};
      ++i;
    }
    const Verdict verdict = judge_drift({samples}, 100).verdict;
    ++verdicts[static_cast<int>(verdict)];
    EXPECT_NE(verdict, std::abs(ppb) > 100 ? Verdict::kWithin : Verdict::kExceeded)
        << ppb << " ppb, " << samples.size();
  }
  for (const Verdict verdict : {Verdict::kWithin, Verdict::kTooCoarse, Verdict::kExceeded})
    EXPECT_GT(verdicts[static_cast<int>(verdict)], 300);
}

ClockReport report_on(const std::vector<sim::Fault>& faults) {
  const sim::Scratch scratch;
  sim::simulate({.steps = 150, .piece = 4 * sim::kMs, .daemon = true, .faults = faults}, scratch.path());
  Gathered gathered;
  gather_from_trace(*open_job({scratch.path()}, "").source, gathered);
  return assess(std::move(gathered), {});
}

const ClockResult& clock_of(const ClockReport& report, std::string_view host, Basis basis) {
  for (const ClockResult& clock : report.clocks) {
    if (clock.host == host && clock.basis == basis) return clock;
  }
  throw std::runtime_error("no such clock");
}

TEST(ClocksOfATrace, AHealthyJobExceedsNothingThoughItsTimersDrift) {
  const ClockReport report = report_on({});
  double fastest = 0;
  for (const ClockResult& clock : report.clocks) {
    EXPECT_NE(clock.verdict(), Verdict::kExceeded) << clock.host << " " << clock.name;
    for (const Event& event : clock.events) EXPECT_EQ(event.kind, EventKind::kSource) << clock.name;
    if (clock.basis != Basis::kGpu) continue;
    EXPECT_EQ(clock.verdict(), Verdict::kNotJudged);
    EXPECT_FALSE(clock.stability.empty());
    fastest = std::max(fastest, std::abs(clock.drift->ppb));
  }
  EXPECT_GT(fastest, 1000);
}

TEST(ClocksOfATrace, AHostThatIsAheadExceedsTheLimitWhateverItsDaemonSays) {
  const ClockReport report = report_on({{sim::FaultType::kClockOffset, 5 * sim::kMs, {4, 5}}});
  const ClockResult& worst = report.clocks.front();
  EXPECT_EQ(&worst, &clock_of(report, "node2", Basis::kHosts));
  EXPECT_EQ(worst.offset_judgement.verdict, Verdict::kExceeded);
  EXPECT_NEAR(as_real(worst.offset->last), 5e6, 2e4);
  EXPECT_EQ(clock_of(report, "node2", Basis::kDaemon).offset_judgement.verdict, Verdict::kWithin);
  EXPECT_NE(report.clocks[1].verdict(), Verdict::kExceeded);
}

TEST(ClocksOfATrace, AStepIsMeasuredAndLeftOutOfTheDrift) {
  const ClockReport report =
      report_on({{.type = sim::FaultType::kClockStep, .size = 1040 * sim::kSec, .ranks = {2, 3}, .first_step = 70}});
  const ClockResult& clock = clock_of(report, "node1", Basis::kCrystal);
  ASSERT_EQ(clock.events.size(), 1);
  EXPECT_NEAR(as_real(*clock.events[0].size), 1040e9, 1e3);
  EXPECT_NEAR(clock.drift->ppb, clock_of(report_on({}), "node1", Basis::kCrystal).drift->ppb, 200);
}

}  // namespace
}  // namespace nccl_skew::timesync
