#include "diagnose/clock/statuses.h"
#include "scenarios/scenario.h"

namespace nccl_skew::scenario {
namespace {

bool mentions(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

TEST(Clocks, AnOffsetIsFalseSkewAndCostsNoWait) {
  const Report wrong = report_on({.faults = {{kClockOffset, 140 * kUs, {4, 5}}}});
  ASSERT_EQ(verdict(wrong), "clock_error offset 4-5");
  EXPECT_TRUE(wrong.findings[0].proven);
  EXPECT_NEAR(as_real(wrong.findings[0].size), 140 * kUs, 2 * kUs);
  EXPECT_NEAR(as_real(wrong.false_skew), as_real(wrong.collectives) * 2 * 140 * kUs, 1 * kMs);
  EXPECT_NEAR(as_real(wrong.waits.total()), as_real(report_on({}).waits.total()), 1 * kMs);
}

TEST(Clocks, AStepAndADriftSayWhenTheyBegan) {
  for (const auto& [type, expected] :
       {std::pair{kClockStep, "clock_error step 2-3"}, {kClockDrift, "clock_error drift 2-3"}}) {
    const sim::Plan plan{.piece = 10 * kMs, .faults = {{type, -500 * kUs, {2, 3}, {}, 12}}};
    const Report report = report_on(plan);
    ASSERT_EQ(verdict(report), expected);
    EXPECT_NEAR(as_real(report.findings[0].begin), sim::run(plan).step_starts[12], 100 * kMs);
  }
}

TEST(Clocks, AFastDriftIsStillBounded) {
  for (const double reached : {5 * kMs, -60 * kMs}) {
    const Report report = report_on({.piece = 10 * kMs, .faults = {{kClockDrift, reached, {2, 3}, {}, 4}}});
    const Interval bounds = report.hosts[1].clock_offset.value().bounds();
    EXPECT_NEAR(bounds.lower, reached, std::abs(reached) / 4);
    EXPECT_NEAR(bounds.upper, reached, std::abs(reached) / 4);
    EXPECT_EQ(report.findings.at(0).cause, Cause::kClockError);
  }
}

TEST(Clocks, AHostOnUtcIsJustThat) {
  const Report report = report_on({.faults = {{kClockOnUtc, 0, {0, 1}}}});
  ASSERT_EQ(verdict(report), "clock_error timescale 0-1");
  EXPECT_TRUE(mentions(report.findings[0].summary, "on UTC among hosts on TAI"));
}

TEST(Clocks, AnOffsetDoesNotHideALateRank) {
  const Report report =
      report_on({.faults = {{kLateGpu, 1 * kMs, {5}, {}, 0, 99, 1, true}, {kClockOffset, -1 * kMs, {4, 5}}}});
  ASSERT_EQ(verdict(report), "arrival_jitter device 5 gpu; clock_error offset 4-5");
  EXPECT_TRUE(mentions(report.findings[1].summary, "hides the lateness of rank 5"));
}

TEST(Clocks, TwoHostsOnlyDisagreeUnlessOneStepped) {
  EXPECT_EQ(verdict({.gpus_per_host = 4, .faults = {{kClockOffset, 8 * kMs, {0}}}}), "clock_error offset 0-7");
  EXPECT_EQ(verdict({.gpus_per_host = 4, .piece = 5 * kMs, .faults = {{kClockStep, 8 * kMs, {0}, {}, 15}}}),
            "clock_error step 0-3");
}

TEST(Clocks, ExitTimesAloneOnlySuggestAnOffset) {
  const Report report = report_on({.network_events = false, .faults = {{kClockOffset, 100 * kUs, {6, 7}}}});
  ASSERT_EQ(verdict(report), "clock_error offset 6-7");
  EXPECT_FALSE(report.findings[0].proven);
}

TEST(Clocks, ALockedDaemonThatIsWrongPointsToAsymmetry) {
  const Report report = report_on({.daemon = true, .faults = {{kClockOffset, 140 * kUs, {6, 7}}}});
  EXPECT_TRUE(mentions(report.findings.at(0).advice, "ptp4l reports locked within 40 ns, but node3 is at least 1"));
  EXPECT_EQ(verdict(report), "clock_error delay_attack 6-7");
}

TEST(Clocks, AWrongClockThatFollowsAnotherGrandmasterNamesIt) {
  const Report report = report_on({.daemon = true, .stray_host = 3, .faults = {{kClockOffset, 5 * kMs, {6, 7}}}});
  EXPECT_EQ(verdict(report), "clock_error rogue_grandmaster 6-7");
  EXPECT_EQ(verdict(report_on({.daemon = true, .stray_host = 3})), "");
}

TEST(Clocks, APhcIsTheHostsClockAndIsNamedAsTheLink) {
  const Report healthy = report_on({.piece = 5 * kMs, .phc = true});
  EXPECT_EQ(verdict(healthy), "");
  EXPECT_TRUE(mentions(healthy.clock_summary, "PHCs differ by"));
  const Report stepped =
      report_on({.piece = 10 * kMs, .phc = true, .faults = {{kClockStep, 1040 * sim::kSec, {2, 3}, {}, 15}}});
  ASSERT_EQ(verdict(stepped), "clock_error step 2-3");
  EXPECT_EQ(stepped.findings[0].clock_link, "phc");
  EXPECT_TRUE(mentions(stepped.findings[0].summary, "since a step of 1040 s"));
  EXPECT_TRUE(stepped.warnings.empty());
}

TEST(Clocks, AStepThatAllHostsTakeIsOneWarning) {
  sim::Plan plan{.data = 4, .piece = 10 * kMs, .phc = true};
  for (const int rank : {0, 2}) plan.faults.push_back({kClockStep, -1040 * sim::kSec, {rank}, {}, 15});
  const Report report = report_on(plan);
  EXPECT_EQ(verdict(report), "");
  ASSERT_EQ(report.warnings.size(), 1U);
  EXPECT_TRUE(mentions(report.warnings[0], "node0's PHC stepped back by 1040 s"));
}

TEST(Clocks, TheProbeBoundsATimerWhoseStreamIsNeverIdle) {
  const auto width = [](bool probe) {
    const Interval error =
        report_on({.piece = 50 * kMs, .network_events = false, .probe = probe}).ranks[3].timer_offset->error;
    return error.upper - error.lower;
  };
  EXPECT_LT(width(true), 10 * kUs);
  EXPECT_GT(width(false), 5 * width(true));
}

TEST(Clocks, StatusesBecomeOneWarningForEachMatter) {
  const Job job{.hosts = {{"a"}, {"b"}, {"c"}}};
  const trace::SyncStatus locked{.daemon = "ptp4l", .state = trace::SyncState::kLocked, .grandmaster = "one"};
  const trace::SyncStatus adrift{.daemon = "ptp4l", .state = trace::SyncState::kHoldover, .grandmaster = "two"};
  const Alignment alignment{.hosts = {{}, {.troubles = {adrift}}, {.troubles = {adrift}}}};
  ClockStatuses statuses(job);
  statuses.observe(alignment);
  Report report{.hosts = {{.status = locked}, {.status = adrift}, {.status = adrift}}};
  statuses.add_warnings(report);
  const std::vector<std::string> expected{
      "on b and 1 other host, ptp4l was in holdover during the run; times are corrected for it",
      "the hosts follow different grandmasters: one (a), two (b and 1 other host)"};
  EXPECT_EQ(report.warnings, expected);
}

TEST(Clocks, SixtyFourHostsOnNtpGetOneLineAndNoFinding) {
  const Report report = report_on({.data = 128, .steps = 20, .tree = true, .ntp = true});
  EXPECT_EQ(verdict(report), "");
  EXPECT_TRUE(mentions(report.clock_summary, "differ by 1."));
  EXPECT_TRUE(report.warnings.empty());
}

TEST(Clocks, AGpuTimerThatJumpsIsNamedAndBlamesNoRank) {
  for (const double jump : {5 * sim::kSec, -5 * sim::kSec}) {
    const Report report = report_on({.steps = 60, .piece = 5 * kMs, .faults = {{kTimerStep, jump, {3}, {}, 30}}});
    ASSERT_EQ(verdict(report), "clock_error step 3");
    EXPECT_EQ(report.findings[0].clock_link, "gpu_timer");
    EXPECT_GT(report.measured, report.collectives - 5);
  }
}

}  // namespace
}  // namespace nccl_skew::scenario
