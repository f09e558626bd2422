#include <gtest/gtest.h>

#include "collect/playback.h"
#include "nccl_skew/trace/stream_writer.h"
#include "sim/draw_shapes.h"
#include "sim/streams.h"

namespace nccl_skew::live {
namespace {

using sim::kMs;
using enum sim::FaultType;

TEST(Live, AFaultBeginsWithinThreeSecondsAndEndsWhenItStops) {
  const std::vector<std::pair<sim::Fault, std::string>> faults{
      {{kLateGpu, 5 * kMs, {3}, {}, 60, 120}, "arrival_jitter:device:3"},
      {{kSlowLink, 1 * kMs, {}, {{2, 4, 0}}, 60, 120}, "network_jitter:link:2-4.0"},
      {{kClockStep, 5 * kMs, {4, 5}, {}, 60}, "clock_error:step:4"}};
  for (const auto& [fault, id] : faults) {
    Playback playback;
    const auto steps = playback.add({.steps = 260, .piece = 15 * kMs, .faults = {fault}});
    playback.play();
    ASSERT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
    ASSERT_EQ(playback.times_of("BEGIN " + id).size(), 1U) << playback.log();
    EXPECT_NEAR(playback.times_of("BEGIN")[0] - steps[60], 1.5e9, 1.5e9) << playback.log();
    const double end = fault.type == kClockStep ? steps.back() : steps[120] + 5e9;
    EXPECT_NEAR(playback.times_of("END " + id).at(0), end, 2e9) << playback.log();
  }
}

TEST(Live, HealthyJobsOfEveryShapeHaveNoFindings) {
  const std::vector<sim::Plan> plans{
      {.steps = 200, .piece = 15 * kMs},
      {.tensor = 2, .data = 4, .steps = 60, .piece = 40 * kMs, .tree = true, .ntp = true},
      {.data = 4, .pipeline = 2, .steps = 40, .piece = 100 * kMs, .checkpoints = true},
      {.steps = 100, .piece = 20 * kMs, .experts = true, .broadcasts = true},
      {.steps = 40, .piece = 500 * kMs, .ntp = true},
      {.steps = 60, .piece = 20 * kMs, .graphs = true, .idle_gap = 40 * sim::kSec}};
  for (const sim::Plan& plan : plans) {
    Playback playback(10 * kSecond);
    playback.add(plan);
    playback.play();
    EXPECT_TRUE(playback.times_of("BEGIN").empty()) << playback.log();
    EXPECT_EQ(playback.times_of("ended").size(), 1U) << playback.log();
    EXPECT_EQ(playback.overview().jobs.at(0)->totals.incomplete, 0U);
  }
}

sim::Plan long_steps(sim::Shape shape, std::uint64_t seed) {
  sim::Plan plan = sim::draw_overlapping_job(shape, seed);
  plan.piece *= 4;
  return plan;
}

TEST(Live, NobodyIsBlamedWhileAStepIsStillBeingLearned) {
  for (const sim::Plan& plan : {long_steps(sim::Shape::kDdp, 3000010), long_steps(sim::Shape::kDdp, 3000024),
                                long_steps(sim::Shape::kFsdp, 3000013)}) {
    Playback playback;
    playback.add(plan);
    playback.play();
    EXPECT_TRUE(playback.times_of("BEGIN arrival_jitter").empty()) << playback.log();
  }
}

// It is learned again after 35 steps, in a segment that holds no step's end.
TEST(Live, OneLongBatchIsNoFindingWhenTheStepIsLearnedAgain) {
  Playback playback;
  playback.add(long_steps(sim::Shape::kFsdp, 5000066));
  playback.play();
  EXPECT_TRUE(playback.times_of("BEGIN").empty()) << playback.log();
}

TEST(Live, RankZerosLoggingIsItsHostsAlsoWhereALongBatchAddsToIt) {
  sim::Plan plan = long_steps(sim::Shape::kDdp, 6000035);
  plan.steps = 110;
  Playback playback;
  playback.add(plan);
  playback.play();
  EXPECT_TRUE(playback.times_of("BEGIN").empty()) << playback.log();
}

TEST(Live, ALoadersPriceOwesNothingToThePaceThatItsFirstStepSeemedToShow) {
  sim::Plan plan = long_steps(sim::Shape::kDdp, 5000021);
  plan.faults.at(1).size *= 4;
  Playback playback;
  playback.add(plan);
  double lost = 0;
  playback.play([&](const collect::Overview& overview) {
    if (overview.jobs.empty() || !overview.jobs.front()->running) return;
    const Report& window = overview.jobs.front()->window;
    if (!window.findings.empty()) lost = window.share_lost(window.findings.front().lost.likely);
  });
  EXPECT_NEAR(lost, sim::true_lost_share(plan, 1), 0.02);
}

TEST(Live, ASlowGpuGoesOnBeingOneOnceTheStepIsLearned) {
  Playback playback;
  playback.add(long_steps(sim::Shape::kDdp, 3000019));
  playback.play();
  EXPECT_EQ(playback.times_of("BEGIN arrival_jitter:device:7").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("(the job is over)").size(), 1U) << playback.log();
}

// A segment then holds only one or two of the all-reduces that cross it.
TEST(Live, TheRanksBehindASlowLinkInATreeAreNotBlamed) {
  sim::Plan plan{.tensor = 2, .data = 4, .steps = 25, .microbatches = 4, .piece = 20 * kMs, .tree = true};
  plan.faults = {{kSlowLink, 10 * kMs, {}, {{0, 2, 0}}, 8}};
  Playback playback;
  playback.add(plan);
  playback.play();
  EXPECT_EQ(playback.times_of("BEGIN network_jitter").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
}

TEST(Live, AFaultThatOutlastsTheWindowIsOneFinding) {
  Playback playback(4 * kSecond);
  playback.add({.steps = 250, .piece = 15 * kMs, .faults = {{kLateHost, 5 * kMs, {6}}}});
  playback.play();
  EXPECT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
  const collect::JobView view = *playback.overview().jobs.at(0);
  EXPECT_LT(view.window.end - view.window.begin, 6 * kSecond);
  EXPECT_GT(view.totals.collectives, 2 * view.window.collectives);
}

TEST(Live, EveryTurnOfTheWindowKeepsAFaultsPriceAndItsEndIsForgotten) {
  for (const sim::Fault& fault :
       {sim::Fault{kLateGpu, 5 * kMs, {3}, {}, 0, 200}, {kSlowLink, 1 * kMs, {}, {{2, 4, 0}}, 0, 200}}) {
    const sim::Plan plan{.steps = 340, .piece = 15 * kMs, .faults = {fault}};
    std::map<Nanos, Report> windows;
    Playback playback(4 * kSecond);
    const std::vector<double> steps = playback.add(plan);
    playback.play([&](const collect::Overview& overview) {
      if (!overview.jobs.empty()) windows.emplace(overview.jobs[0]->window.end, overview.jobs[0]->window);
    });
    const double truth = 1 - (steps[330] - steps[230]) / (steps[150] - steps[50]);
    std::set<Nanos> begins;
    for (const auto& [end, window] : windows) {
      if (as_real(end) < steps[50] || as_real(end) > steps[195]) continue;
      begins.insert(window.begin);
      ASSERT_EQ(window.findings.size(), 1U) << end;
      EXPECT_NEAR(window.share_lost(window.findings[0].lost.likely), truth, 0.02) << end;
      EXPECT_NEAR(as_real(window.findings[0].wait) / as_real(window.waits.total()), 1, 0.1) << end;
    }
    EXPECT_GT(begins.size(), 2U);
    const Report& last = windows.rbegin()->second;
    EXPECT_LT(last.share_lost(last.lost.likely), 0.01);
    EXPECT_LT(as_real(last.ranks[3].caused), 0.05 * as_real(last.covered()));
  }
}

TEST(Live, AJobThatKeepsMakingCommunicatorsIsFollowedAndToldOf) {
  std::string log;
  collect::Monitor monitor({}, [&](const std::string& line) { log += line; });
  trace::StreamWriter out(1, [&](trace::Section, const std::string& chunk) {
    monitor.feeds().take({collect::Arrival::kChunk, 1, chunk}, 0);
    return true;
  });
  out.set_time({kSecond});
  out.add(trace::Process{.host = "h"});
  for (std::uint32_t index = 1; index <= 5000; ++index)
    out.add(trace::Communicator{index, index, "", 0, 1, 1, 0, {kSecond}});
  out.add(trace::Heartbeat{.at = {kSecond}, .closed = true});
  out.flush();
  for (Nanos now = 0; now < 5 * kSecond; now += kSecond) monitor.step(now);
  const auto& known = monitor.overview().jobs.at(0)->window.job.communicators;
  EXPECT_EQ(std::pair(known.front().id, known.back().id), std::pair(1UL, 5000UL));
  EXPECT_NE(log.find("over 4096 communicators"), std::string::npos) << log;
}

TEST(Live, JobsAreKeptApart) {
  Playback playback;
  playback.add({.seed = 1, .steps = 60, .piece = 15 * kMs});
  playback.add({.seed = 2, .data = 4, .steps = 60, .piece = 15 * kMs, .faults = {{kLateGpu, 5 * kMs, {1}}}});
  playback.play();
  EXPECT_EQ(playback.times_of("job sim1: started, with 8 ranks").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("job sim2: BEGIN arrival_jitter:device:1").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
}

TEST(Live, ARankThatIsCutOffIsBlamedForNothing) {
  for (const Nanos outage : {4 * kSecond, 20 * kSecond}) {
    Playback playback;
    playback.add({.steps = 250, .piece = 40 * kMs}, [&](std::size_t file, Nanos time) {
      return file == 2 && time > 3 * kSecond ? std::max(time, 3 * kSecond + outage) : time;
    });
    playback.play();
    EXPECT_TRUE(playback.times_of("BEGIN").empty()) << playback.log();
    EXPECT_EQ(playback.overview().jobs.at(0)->totals.late_calls > 0, outage > 10 * kSecond);
  }
}

TEST(Live, ARankThatJoinsLateIsTakenIn) {
  Playback playback;
  playback.add({.steps = 200, .piece = 15 * kMs, .faults = {{kLateGpu, 5 * kMs, {2}}}},
               [](std::size_t file, Nanos time) { return file == 2 ? std::max(time, 5 * kSecond) : time; });
  playback.play();
  EXPECT_EQ(playback.times_of("started, with 7 ranks").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("BEGIN arrival_jitter:device:2").size(), 1U) << playback.log();
  EXPECT_EQ(playback.times_of("BEGIN").size(), 1U) << playback.log();
}

}  // namespace
}  // namespace nccl_skew::live
