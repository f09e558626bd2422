#include "diagnose/baseline/baseline.h"
#include "graph/cadence/cadence.h"
#include "scenarios/scenario.h"

namespace nccl_skew::scenario {
namespace {

TEST(Baseline, ExplainsLinksAtHalfSpeedAsTransfer) {
  for (sim::Plan plan : {sim::Plan{.piece = 100 * kUs}, sim::Plan{.tensor = 2, .data = 4, .piece = 100 * kUs}}) {
    const Report good = report_on(plan);
    plan.link_speed = 0.5;
    const Report slow = report_on(plan);
    EXPECT_EQ(verdict(slow), "");
    const BaselineComparison comparison = compare_with_baseline(slow, good);
    EXPECT_EQ(comparison.explained_by, "transfer") << comparison.summary;
    EXPECT_GT(slow.steps->mean.transfer, 1.15 * good.steps->mean.transfer);
    EXPECT_LT(slow.links.front().bandwidth->rate, 0.65 * good.links.front().bandwidth->rate);
    EXPECT_TRUE(comparison.differences.empty());
  }
}

TEST(Baseline, TellsComputeFromWaitAndFromNoChange) {
  const Report good = report_on({});
  const auto explanation = [&](const sim::Plan& plan) {
    return compare_with_baseline(report_on(plan), good).explained_by;
  };
  EXPECT_EQ(explanation({.piece = 700 * kUs}), "compute");
  EXPECT_EQ(explanation({.faults = {{kLateGpu, 300 * kUs, {3}}}}), "wait");
  EXPECT_EQ(explanation({}), "");
}

TEST(Baseline, ListsWhatDiffers) {
  Report good = report_on({});
  Report other = report_on({.tree = true, .nccl_version = 23102});
  good.job.settings = {{"NCCL_SKEW_DIR", "/a"}, {"NCCL_IB_TC", "106"}};
  other.job.settings = {{"NCCL_SKEW_DIR", "/b"}, {"NCCL_ALGO", "Tree"}};
  other.job.hosts[1].name = "spare";
  std::string text;
  for (const auto& [subject, then, now] : compare_with_baseline(other, good).differences)
    text.append(subject).append(": ").append(then).append(" > ").append(now).append("\n");
  EXPECT_EQ(text,
            "hosts: node1 > spare\nNCCL version: 2.28.9 > 2.31.2\n"
            "algorithm for 8 ranks on 4 hosts: RING SIMPLE > TREE SIMPLE\nNCCL_ALGO:  > Tree\nNCCL_IB_TC: 106 > \n");
}

TEST(Steps, NamesTheStepAtWhichARankSlowed) {
  for (sim::Plan plan : {sim::Plan{.data = 4}, sim::Plan{.tensor = 2, .data = 2, .checkpoints = true}}) {
    plan.steps = 520;
    plan.network_events = false;
    plan.faults = {{.type = kLateGpu, .size = 300 * kUs, .ranks = {3}, .first_step = 400}};
    const Report report = report_on(plan);
    ASSERT_TRUE(report.steps);
    EXPECT_EQ(report.steps->first + report.steps->count, 520U);
    ASSERT_EQ(report.steps->changes.size(), 1U);
    EXPECT_EQ(report.steps->changes[0].step, 400U);
    ASSERT_EQ(verdict(report), "arrival_jitter device 3 gpu");
    EXPECT_EQ(report.findings[0].first_step, 400U);
  }
}

TEST(Steps, AreFoundInEveryShapeOfJobAndDoNotChangeInAHealthyOne) {
  for (const sim::Plan& plan :
       {sim::Plan{.broadcasts = true}, sim::Plan{.tensor = 2, .data = 2, .pipeline = 2},
        sim::Plan{.tensor = 2, .data = 1, .pipeline = 2}, sim::Plan{.experts = true}, sim::Plan{.tree = true}}) {
    const std::vector<double> starts = sim::run(plan).step_starts;
    const Report report = report_on(plan);
    ASSERT_TRUE(report.steps);
    ASSERT_EQ(report.steps->first + report.steps->count, 30U);
    ASSERT_LE(report.steps->first, 2U);
    EXPECT_NEAR(
        report.steps->mean.total() / ((starts[30] - starts[report.steps->first]) / as_real(report.steps->count)), 1,
        0.02);
    EXPECT_TRUE(report.steps->changes.empty());
  }
}

TEST(Steps, LookPastStartUpLoggingAndIdenticalLayers) {
  std::vector<Beat> beats;
  const auto add = [&](std::uint64_t signature, std::uint64_t bytes, int times) {
    while (times-- > 0) beats.push_back({signature, bytes, beats.size(), std::ssize(beats) * kMillisecond});
  };
  add(1, 1 << 26, 200);
  for (int step = 0; step < 60; ++step) {
    add(2, 1 << 24, 12);
    for (int layer = 0; layer < 24; ++layer) add(2 + layer % 2, 1 << 24, 1);
    if (step % 10 == 0) add(4, 8, 1);
  }
  EXPECT_EQ(find_cadence(beats)->operations, 36U);
  EXPECT_FALSE(find_cadence(std::span(beats).first(2)));
}

TEST(Steps, ASlowSpellHasABeginningAndAnEnd) {
  std::vector<double> times;
  sim::Noise noise(1);
  for (int step = 0; step < 1000; ++step)
    times.push_back((step >= 400 && step < 450 ? 1.2e6 : 1e6) * noise.uniform(0.98, 1.02));
  EXPECT_EQ(find_shifts(times), (std::vector<std::size_t>{400, 450}));
}

TEST(Bandwidth, IsSetAgainstComparableCommunicatorsAndLinks) {
  const Report groups = report_on({.tensor = 2, .data = 4, .faults = {{kSlowGroup, 300 * kUs, {2, 3}}}});
  const Bandwidth sound = *groups.communicators[1].bus_bandwidth;
  const Bandwidth slow = *groups.communicators[2].bus_bandwidth;
  EXPECT_NEAR(sound.rate / *sound.comparable, 1, 0.1);
  EXPECT_LT(slow.rate, 0.1 * *slow.comparable);
  EXPECT_NEAR(slow.rate, (512 << 10) / 310e-6, 0.05 * slow.rate);
  EXPECT_TRUE(describe_communicator(groups.job, 5).ends_with("ranks 0-6, stride 2)"));

  const Report links = report_on({.faults = {{.type = kSlowLink, .size = 300 * kUs, .links = {{2, 4, 0}}}}});
  for (const LinkRow& row : links.links)
    EXPECT_EQ(row.bandwidth->rate < 0.5 * *row.bandwidth->comparable, (row.link == Link{2, 4, 0}));
}

}  // namespace
}  // namespace nccl_skew::scenario
