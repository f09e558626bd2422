#include "scenarios/scenario.h"
#include "sim/streams.h"

namespace nccl_skew::scenario {
namespace {

// Every link of a ring is slow in the same steps.
sim::Fault noisy_ring(int ranks, double size, int every) {
  sim::Fault noise{.type = kSlowLink, .size = size, .every = every};
  for (int rank = 0; rank < ranks; ++rank)
    noise.links.insert(noise.links.end(), {{rank, (rank + 1) % ranks, 0}, {rank, (rank + 1) % ranks, 1}});
  return noise;
}

TEST(Network, ASteadilySlowLinkIsNamedAndItsVictimsAreNot) {
  const Report report = report_on({.ntp = true, .faults = {{kSlowLink, 1 * kMs, {}, {{2, 4, 0}}}}});
  ASSERT_EQ(verdict(report), "network_jitter link 2>4");
  EXPECT_NE(report.findings[0].summary.find("steadily slow"), std::string::npos);
  EXPECT_NEAR(as_real(report.findings[0].size), 1 * kMs, 50 * kUs);
  EXPECT_GT(share(report.waits.network_jitter, report), 0.9);
}

TEST(Network, AJitteryLinkIsToldFromASlowOne) {
  const Report report = report_on({.tree = true, .faults = {{kJitteryLink, 100 * kUs, {}, {{0, 2, 0}}}}});
  ASSERT_EQ(verdict(report), "network_jitter link 0>2");
  EXPECT_NE(report.findings[0].summary.find("jittery"), std::string::npos);
  for (const LinkRow& row : report.links)
    EXPECT_EQ(row.jitter.quantile(0.8) > 50 * kMicrosecond, (row.link == Link{0, 2, 0}));
}

TEST(Network, ALinkWhoseRareDelaysAreOnlyALittleLongerThanAllOthersIsNoFinding) {
  const sim::Fault noise = noisy_ring(4, 100 * kUs, 25);
  const auto names_it = [&](double more) {
    const sim::Fault own{.type = kSlowLink, .size = more, .links = {{0, 1, 0}}, .every = 25};
    const Report report =
        report_on({.data = 4, .gpus_per_host = 1, .steps = 500, .piece = 5 * kMs, .faults = {noise, own}});
    return std::ranges::any_of(report.findings, [](const Finding& finding) {
      return contains(finding.links, Link{0, 1, 0});
    });
  };
  EXPECT_FALSE(names_it(50 * kUs));
  EXPECT_TRUE(names_it(150 * kUs));
}

TEST(Network, ALinkIsPricedWithoutTheNoiseOfTheOthers) {
  constexpr int kRanks = 16;
  const sim::Fault noise = noisy_ring(kRanks, 200 * kUs, 13);
  for (const double size : {600 * kUs, 2 * kMs}) {
    const sim::Fault own{.type = kSlowLink, .size = size, .links = {{0, 1, 0}}, .every = 20};
    const sim::Plan plan{.data = kRanks, .gpus_per_host = 1, .steps = 300, .piece = 5 * kMs, .faults = {noise, own}};
    const Report report = report_on(plan);
    ASSERT_EQ(verdict(report), "network_jitter link 0>1");
    const double truth = sim::true_lost_share(plan, 1);
    EXPECT_NEAR(report.share_lost(report.findings[0].lost.likely), truth, 0.005);
    EXPECT_LT(report.share_lost(report.findings[0].lost.lower), truth);
    EXPECT_GT(report.share_lost(report.unnamed_network), 0.01);
  }
}

TEST(Network, ASlowLinkMakesNoStageSlow) {
  for (const bool tree : {false, true}) {
    sim::Plan plan{.data = 8, .pipeline = 4, .gpus_per_host = 8, .steps = 40, .tree = tree, .checkpoints = true};
    plan.faults = {{tree ? kJitteryLink : kSlowLink, 5 * kMs, {}, {{8, tree ? 24 : 16, 0}}}};
    const Report report = report_on(plan);
    ASSERT_EQ(report.findings.size(), 1U) << verdict(report);
    EXPECT_EQ(report.findings[0].cause, Cause::kNetworkJitter);
  }
}

// A rank that is not its host's way into the tree stops at once, and its next work seems to take the link's delay.
TEST(Network, ASlowLinkInATreeMakesNoGpuBehindItSlow) {
  const Report report = report_on({.seed = 4000193,
                                   .tensor = 2,
                                   .data = 16,
                                   .gpus_per_host = 4,
                                   .steps = 40,
                                   .piece = 348 * kUs,
                                   .tree = true,
                                   .faults = {{kSlowLink, 4 * kMs, {}, {{8, 20, 0}, {20, 8, 0}}}}});
  ASSERT_EQ(report.findings.size(), 1U) << verdict(report);
  EXPECT_EQ(report.findings[0].cause, Cause::kNetworkJitter);
}

TEST(Network, LinksAreGatheredUnderTheirNic) {
  EXPECT_EQ(verdict({.faults = {{kSlowNic, 200 * kUs, {}, {{0, 2, 0}, {2, 4, 0}}}}}), "network_jitter nic 0>2 2>4");
}

TEST(Network, LinksThatSlowDownTogetherShareAPath) {
  EXPECT_EQ(verdict({.data = 16, .steps = 24, .faults = {{kSharedPath, 200 * kUs, {}, {{0, 2, 0}, {8, 10, 0}}}}}),
            "network_jitter shared_path 0>2 8>10");
}

TEST(Network, WithNoLinkDataTheGroupIsNamed) {
  EXPECT_EQ(verdict({.tensor = 2, .data = 4, .faults = {{kSlowGroup, 200 * kUs, {4, 5}}}}), "network_jitter group 4-5");
  EXPECT_EQ(verdict({.steps = 60, .network_events = false, .faults = {{kSlowLink, 1 * kMs, {}, {{2, 4, 0}}, 40}}})
                .substr(0, 24),
            "network_jitter group 0-7");
}

TEST(Network, WhenEveryLinkSlowsTheGroupIsNamed) {
  sim::Plan plan{.steps = 60, .faults = {{kSlowLink, 1 * kMs, {}, {}, 35}}};
  for (const auto& [link, time] : sim::run({.steps = 1}).fastest) plan.faults[0].links.push_back(link);
  const Report report = report_on(plan);
  ASSERT_EQ(verdict(report).substr(0, 24), "network_jitter group 0-7");
  EXPECT_GT(share(report.findings[0].wait, report), 0.1);
}

TEST(Network, WaitingForALateSenderOrReceiverIsNotJitter) {
  const Report report = report_on({.faults = {{kLateHost, 5 * kMs, {2}}}});
  EXPECT_EQ(verdict(report), "arrival_jitter device 2 host");
  EXPECT_LT(share(report.waits.network_jitter, report), 0.01);
}

}  // namespace
}  // namespace nccl_skew::scenario
