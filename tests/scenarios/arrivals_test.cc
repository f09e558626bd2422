#include "scenarios/scenario.h"

namespace nccl_skew::scenario {
namespace {

TEST(Healthy, BubblesExpertsCheckpointsAndIdleGapsAreNoFindings) {
  const Report report = report_on({.tensor = 2,
                                   .data = 4,
                                   .pipeline = 2,
                                   .experts = true,
                                   .broadcasts = true,
                                   .tree = true,
                                   .checkpoints = true,
                                   .idle_gap = 90 * sim::kSec});
  EXPECT_EQ(verdict(report), "");
  EXPECT_EQ(report.incomplete, 0U);
  // In each step: tensor all-reduces, messages, all-to-alls, data all-reduces, broadcasts and reduces, and the loss.
  EXPECT_EQ(report.collectives, 30U * (64 + 32 + 4 + 4 + 16 + 1));
}

TEST(Arrival, ALateGpuIsNamedWithItsSizeAndCost) {
  const Report report = report_on({.faults = {{kLateGpu, 2 * kMs, {3}, {}, 10, 29, 1, true}}});
  ASSERT_EQ(verdict(report), "arrival_jitter device 3 gpu");
  const Finding& finding = report.findings[0];
  EXPECT_NEAR(as_real(finding.size), 2 * kMs, 30 * kUs);
  EXPECT_NEAR(as_real(finding.wait), 20 * 7 * 2 * kMs, 5 * kMs);
  EXPECT_TRUE(finding.proven && finding.pattern == Pattern::kSteady &&
              finding.begin > report.begin + 10 * 6 * kMillisecond);
}

TEST(Arrival, ALateHostIsToldFromALateGpu) {
  EXPECT_EQ(verdict({.faults = {{kLateHost, 200 * kUs, {4, 5}}}}), "arrival_jitter host 4-5 host");
}

TEST(Arrival, GraphReplayHasNoOrigin) {
  EXPECT_EQ(verdict({.graphs = true, .faults = {{kLateGpu, 200 * kUs, {4}}}}), "arrival_jitter device 4 unknown");
}

TEST(Arrival, EarlyTreeStopsBlameNoClock) {
  EXPECT_EQ(verdict({.tree = true, .faults = {{kLateGpu, 10 * kMs, {6}}}}), "arrival_jitter device 6 gpu");
}

TEST(Arrival, InheritedLatenessIsFollowedDownThePipeline) {
  const Report report = report_on({.data = 4, .pipeline = 4, .faults = {{kLateGpu, 1 * kMs, {0}}}});
  ASSERT_EQ(verdict(report), "arrival_jitter device 0 gpu");
  const std::vector<Index>& chain = report.findings[0].chain;
  ASSERT_GE(chain.size(), 4U);
  EXPECT_EQ(std::vector(chain.end() - 3, chain.end()), (std::vector<Index>{8, 4, 0}));
}

TEST(Arrival, ASlowStageIsARole) {
  EXPECT_EQ(verdict({.data = 4, .pipeline = 4, .faults = {{kSlowStage, 400 * kUs, {8, 9, 10, 11}}}}),
            "arrival_jitter role 8-11 gpu");
}

TEST(Arrival, GarbageCollectionMovesBetweenRanks) {
  EXPECT_EQ(verdict({.data = 16, .faults = {{kMovingLateness, 3 * kMs}}}), "arrival_jitter moving host");
}

TEST(Arrival, PeriodicAndOneOffStallsSaySo) {
  const Report report = report_on(
      {.steps = 80,
       .faults = {{kLateHost, 1 * kMs, {2}, {}, 3, 79, 5, true}, {kLateGpu, 500 * kMs, {7}, {}, 41, 41, 1, true}}});
  ASSERT_EQ(verdict(report), "arrival_jitter device 7 gpu; arrival_jitter device 2 host");
  EXPECT_TRUE(report.findings[0].pattern == Pattern::kOneOff);
  EXPECT_EQ(report.findings[1].period, 5U);
}

TEST(Arrival, AFaultIsFoundAcrossManySegments) {
  const Report report =
      report_on({.steps = 100, .piece = 50 * kMs, .ntp = true, .faults = {{kLateGpu, 5 * kMs, {1}, {}, 50}}});
  ASSERT_EQ(verdict(report), "arrival_jitter device 1 gpu");
  EXPECT_NEAR(as_real(report.findings[0].begin), 30.5e9, 1e9);
  EXPECT_EQ(report.collectives, 400U);
}

TEST(Filters, ChooseTimeAndRanks) {
  const sim::Plan plan{.faults = {{kLateGpu, 2 * kMs, {3}, {}, 20}}};
  EXPECT_EQ(verdict(report_on(plan, {.to = report_on(plan).findings.at(0).begin - 10 * kMillisecond})), "");
  const Report one = report_on(plan, {.ranks = {true, false, false, false, false, false, false, false}});
  EXPECT_EQ(verdict(one), "arrival_jitter device 3 gpu");
  EXPECT_TRUE(one.waits.total() == one.ranks[0].waits.total());
}

TEST(BadStamps, AreSetAsideAndBlameNobody) {
  using enum sim::Mishap;
  for (const sim::Mishap mishap : {kZeroStop, kStopBeforeStart, kRingOverrun, kStaleStamps}) {
    const Report report = report_on({.steps = 150, .mishap = mishap});
    EXPECT_EQ(verdict(report), "") << static_cast<int>(mishap);
    EXPECT_EQ(report.collectives - report.measured, 33U) << static_cast<int>(mishap);
    EXPECT_LT(report.ranks[1].skew.quantile(0.99), kMillisecond);
  }
}

TEST(BadStamps, AGapShiftsNoLaterMatch) {
  const Report report = report_on(
      {.data = 4, .pipeline = 2, .steps = 60, .faults = {{kLateGpu, 1 * kMs, {6}}}, .mishap = sim::Mishap::kDropped});
  EXPECT_EQ(verdict(report), "arrival_jitter device 6 gpu");
  EXPECT_GT(report.incomplete, 0U);
  EXPECT_EQ(report.incomplete, report.dropped_records);
}

}  // namespace
}  // namespace nccl_skew::scenario
