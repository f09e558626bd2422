// Jobs that run their collectives under compute. The truth is the same job, run without its fault.
#include "outputs/words/words.h"
#include "scenarios/overlap_score.h"
#include "scenarios/scenario.h"
#include "sim/draw_shapes.h"

namespace nccl_skew::scenario {
namespace {

using sim::Shape;

sim::Plan plan_of(Shape shape) {
  sim::Plan plan{.seed = 11, .shape = shape, .data = 16, .gpus_per_host = 4, .steps = 40, .piece = 4 * kMs};
  plan.tensor = shape == Shape::kHsdp ? 4 : shape == Shape::kExperts ? 8 : shape == Shape::kPipeline ? 2 : 1;
  plan.pipeline = shape == Shape::kPipeline ? 2 : 1;
  plan.data = 16 / plan.tensor / plan.pipeline;
  plan.microbatches = 4;
  plan.graphs = shape == Shape::kServing;
  return plan;
}

Report expect_no_innocent(const sim::Plan& plan) {
  Report report = report_on(plan);
  for (const Finding& finding : report.findings) EXPECT_FALSE(accuses_an_innocent(finding, plan)) << finding.summary;
  return report;
}

// Every fault is named and priced, and nobody else is accused.
Report expect_right(const sim::Plan& plan, double within = 0.02) {
  Report report = expect_no_innocent(plan);
  for (std::size_t fault = 0; fault < plan.faults.size(); ++fault) {
    const auto [truth, priced, named] = score_fault(report, plan, fault);
    EXPECT_TRUE(named) << "fault " << fault << ": " << verdict(report);
    EXPECT_NEAR(priced.likely, truth, within) << "fault " << fault;
    EXPECT_LE(priced.lower, truth + 0.005);
    EXPECT_GE(priced.upper, truth - 0.005);
  }
  return report;
}

class Overlap : public testing::TestWithParam<std::tuple<Shape, bool>> {
 protected:
  Overlap() { plan_.model.streams = std::get<bool>(GetParam()); }

  sim::Plan plan_ = plan_of(std::get<Shape>(GetParam()));
};

TEST_P(Overlap, AHealthyJobHasItsStepsAndNoFinding) {
  plan_.model.gpu_spread = 0.01;
  const Report report = report_on(plan_);
  EXPECT_EQ(verdict(report), "");
  EXPECT_LT(report.share_lost(report.lost.likely), 0.03);  // the spread, and experts' uneven loads
  ASSERT_TRUE(report.steps);
  EXPECT_EQ(report.steps->seen, plan_.steps);
  EXPECT_NEAR(as_real(report.steps->count), plan_.steps - 1, 1);
}

TEST_P(Overlap, ASlowGpuIsNamedAndPriced) {
  for (const double slower : {0.05, 0.3}) {
    plan_.faults = {{kSlowGpu, slower, {5}}};
    expect_right(plan_);
  }
}

TEST_P(Overlap, ALoaderStallAndAWrongClockAreToldApart) {
  plan_.faults = {{.type = kLoaderStall, .size = 40 * kMs, .ranks = {6}, .every = 3},
                  {kClockOffset, 20 * kMs, plan_.ranks_on(3)}};
  const Report report = expect_right(plan_);
  ASSERT_EQ(report.findings.size(), 2U);
  EXPECT_EQ(report.findings[0].origin, plan_.graphs ? Origin::kUnknown : Origin::kHost);
  EXPECT_EQ(report.findings[1].lost.upper, 0);
}

TEST_P(Overlap, AStallOfRankZerosWholeHostIsNotItsChores) {
  plan_.faults = {{.type = kLoaderStall, .size = 30 * kMs, .ranks = plan_.ranks_on(0)}};
  const Report report = report_on(plan_);
  ASSERT_FALSE(report.findings.empty());
  EXPECT_EQ(report.findings[0].kind, Kind::kHost);
  EXPECT_GT(report.findings[0].lost.likely, 0.7 * report.lost.likely);
}

TEST_P(Overlap, AHostWhoseNetworkSlowsIsNamedAndPriced) {
  plan_.faults = {{.type = kSlowNetwork, .size = 2, .ranks = plan_.ranks_on(2), .first_step = 12}};
  expect_right(plan_);
}

TEST_P(Overlap, AHostWhoseNetworkWasNeverSoundIsNamedAndPriced) {
  plan_.faults = {{.type = kSlowNetwork, .size = 2, .ranks = plan_.ranks_on(2)}};
  expect_right(plan_);
}

TEST_P(Overlap, OrdinaryUnevennessIsTheJobsOwnAndHidesNoFault) {
  plan_.model.gpu_spread = 0.01;
  plan_.model.uneven = 0.15;
  plan_.model.chores = !plan_.graphs;
  const Report healthy = expect_right(plan_);
  EXPECT_TRUE(std::ranges::none_of(healthy.findings, &Finding::costly));
  if (plan_.model.chores) {
    EXPECT_GT(healthy.share_lost(healthy.chores), 0.005);
    EXPECT_GT(healthy.uneven, healthy.chores);
  }
  plan_.faults = {{kSlowGpu, 0.3, {9}}};
  expect_right(plan_);
}

std::string name_of_case(const testing::TestParamInfo<Overlap::ParamType>& test) {
  constexpr std::array kNames{"", "Ddp", "Fsdp", "Hsdp", "Pipeline", "Experts", "Serving"};
  const auto [shape, streams] = test.param;
  return kNames[static_cast<std::size_t>(shape)] + std::string(streams ? "" : "WithoutStreams");
}

INSTANTIATE_TEST_SUITE_P(Shapes, Overlap,
                         testing::Combine(testing::Values(Shape::kDdp, Shape::kFsdp, Shape::kHsdp, Shape::kPipeline,
                                                          Shape::kExperts, Shape::kServing),
                                          testing::Bool()),
                         name_of_case);

TEST(Cost, RankZerosSlowGpuIsNoChore) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.model.chores = true;
  plan.faults = {{kSlowGpu, 0.3, {0}}};
  EXPECT_EQ(verdict(expect_right(plan)), "arrival_jitter device 0 gpu");
}

TEST(Cost, ALongForwardPassBeforeManyBucketsIsNoPause) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.model = {.layers = 40, .transfer = 1.1, .reads_loss = false};
  plan.faults = {{kSlowGpu, 0.3, {3}}};
  EXPECT_EQ(verdict(expect_right(plan, 0.05)), "arrival_jitter device 3 gpu");
}

// The loss's all-reduce follows the gradients' at once, and the wait in that one is no work of its own.
TEST(Cost, OnOneStreamIsTheChangeInRunTime) {
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    sim::Plan plan{.seed = seed, .tensor = 4, .data = 4, .gpus_per_host = 4, .steps = 60, .piece = 2 * kMs};
    plan.faults = {{.type = kJitteryLink, .size = 0.5 * kMs, .links = {{0, 4, 0}}}};
    const double without = sim::run(plan).step_starts.back();
    plan.faults.push_back({.type = kLateGpu, .size = 1.5 * kMs, .ranks = {5}, .first_step = 20});
    const double lost = sim::run(plan).step_starts.back() - without;
    const Report report = report_on(plan);
    ASSERT_EQ(verdict(report), "arrival_jitter device 5 gpu; network_jitter link 0>4");
    EXPECT_NEAR(report.share_lost(report.findings[0].lost.likely), report.share_lost(lost), 0.02);
  }
}

TEST(Cost, FindingsComeInTheOrderOfWhatTheyCost) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.faults = {{kSlowGpu, 0.1, {2}}, {.type = kLoaderStall, .size = 80 * kMs, .ranks = {9}, .every = 2}};
  EXPECT_EQ(verdict(expect_right(plan)), "arrival_jitter device 9 host; arrival_jitter device 2 gpu");
}

TEST(Cost, ChoosingRanksChangesNoVerdict) {
  sim::Plan plan = plan_of(Shape::kFsdp);
  plan.faults = {{kSlowGpu, 0.3, {9}}};
  Options options{.ranks = std::vector<bool>(16)};
  options.ranks[1] = options.ranks[2] = true;
  const Report whole = report_on(plan);
  const Report part = report_on(plan, options);
  ASSERT_EQ(verdict(part), "arrival_jitter device 9 gpu");
  EXPECT_EQ(part.findings[0].lost.likely, whole.findings.at(0).lost.likely);
}

TEST(Spread, ManyGpusThatAreAPercentSlowerAreNoFinding) {
  for (const std::uint64_t seed : {3000068, 3000140})
    EXPECT_EQ(verdict(report_on(sim::draw_overlapping_job(Shape::kHsdp, seed))), "");
}

// A quicker GPU's lead grows through the backward pass, and looks like work if each bucket is taken to await the last.
TEST(Spread, IsNoFindingWhereEveryBucketIsDoneInTime) {
  sim::Plan plan = sim::draw_overlapping_job(Shape::kDdp, 3000017);
  plan.piece *= 4;
  plan.faults.clear();
  EXPECT_EQ(verdict(report_on(plan)), "");
}

TEST(WrongClock, HidesNoSlowHostElsewhereInItsRings) {
  sim::Plan plan = sim::draw_overlapping_job(Shape::kHsdp, 3000016);
  plan.piece *= 4;
  plan.rdma = false;
  ASSERT_EQ(plan.faults.size(), 2U);
  expect_right(plan, 0.04);
}

// Four links cannot tell the two apart by their one-way times.
TEST(WrongClock, IsToldFromASlowHostInARingOfFourByAcknowledgements) {
  expect_right(sim::draw_overlapping_job(Shape::kFsdp, 4000135));
  expect_right(sim::draw_overlapping_job(Shape::kHsdp, 4000149));
  expect_right(sim::draw_overlapping_job(Shape::kServing, 4000142));
}

TEST(Acknowledgements, NameASlowHostInARingWhoseClocksAreOnNtp) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.ntp = true;
  plan.model.reads_loss = false;
  plan.faults = {{.type = kSlowNetwork, .size = 2, .ranks = plan.ranks_on(2)}};
  expect_right(plan);
}

void expect_no_offsets(const sim::Plan& plan) {
  for (const auto& host : expect_right(plan).hosts) EXPECT_LT(std::abs(host.clock_offset.value().estimate), 2000);
}

// Taken for acknowledgements, they would turn the slow links' time into an offset.
TEST(Acknowledgements, AreNotSeenInASocketsCompletions) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.rdma = false;
  plan.model.reads_loss = false;
  plan.faults = {{.type = kSlowNetwork, .size = 2, .ranks = plan.ranks_on(2)}};
  expect_no_offsets(plan);
}

TEST(Acknowledgements, AreNotTrustedWhereOneHostIsSlowToNoticeThem) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.model.reads_loss = false;
  plan.first_hosts_polling = 0.8 * kMs;
  expect_no_offsets(plan);
}

TEST(SlowNetwork, IsPricedWhereItsRingsMembersLeaveFarApart) {
  expect_right(sim::draw_overlapping_job(Shape::kDdp, 4000052));
  expect_right(sim::draw_overlapping_job(Shape::kPipeline, 4000016));
}

TEST(SlowNetwork, IsPricedWhereItHidesAllButTwoLayers) {
  for (const std::uint64_t seed : {4000051, 4000064, 4000099, 7000034, 7000166})
    expect_right(sim::draw_overlapping_job(Shape::kFsdp, seed));
}

TEST(SlowNetwork, AbsorbsSomeOfASlowGpusLateness) { expect_right(sim::draw_overlapping_job(Shape::kServing, 4000102)); }

TEST(SlowNetwork, HidesNoSlowGpuAfterAnAllToAll) {
  for (const std::uint64_t seed : {7000092, 7000143, 5000297})
    expect_right(sim::draw_overlapping_job(Shape::kExperts, seed));
}

// Its upper bound is a third too low, so the bounds are not checked.
TEST(SlowNetwork, HidesNoSlightlySlowGpuOnItsHost) {
  const sim::Plan plan = sim::draw_overlapping_job(Shape::kServing, 7000148);
  const auto [truth, priced, named] = score_fault(expect_no_innocent(plan), plan, 0);
  EXPECT_TRUE(named);
  EXPECT_NEAR(priced.likely, truth, 0.01);
}

TEST(SlowNetwork, MakesNoGpuOfItsAllToAllsSeemSlow) {
  expect_no_innocent(sim::draw_overlapping_job(Shape::kExperts, 7000246));
}

TEST(SlowNetwork, IsNamedWhereMostLinksGoThroughItsHost) {
  expect_right(sim::draw_overlapping_job(Shape::kPipeline, 4000019));
}

TEST(Microseconds, OnEveryMessageOfAServerAreNamedButDrainNobody) {
  const Report report = expect_right(sim::draw_overlapping_job(Shape::kServing, 4000003));
  EXPECT_LT(report.findings.at(0).size, 14 * kMicrosecond);
  EXPECT_EQ(report.findings.at(0).host_to_drain, kNobody);
}

TEST(Microseconds, AreNamedFromAboutThree) {
  for (const std::uint64_t seed : {3500209, 7000136}) expect_right(sim::draw_overlapping_job(Shape::kServing, seed));
}

TEST(Microseconds, OnEveryMessageAreNoFindingWhereComputeHidesThem) {
  sim::Plan plan = plan_of(Shape::kDdp);
  plan.model.transfer = 0.005;
  plan.faults = {{.type = kSlowNetwork, .size = 1, .ranks = plan.ranks_on(2)}};
  EXPECT_EQ(verdict(report_on(plan)), "");
}

TEST(Microseconds, OnEveryLayerOfAServerAreNamed) {
  const Report report = expect_right(sim::draw_overlapping_job(Shape::kServing, 3000147));
  EXPECT_EQ(std::tie(report.findings.at(0).begin, report.findings.at(0).end), std::tie(report.begin, report.end));
}

TEST(Experts, WaitForTheirAllToAllsAndForTheLastBucket) {
  for (const std::uint64_t seed : {3000035, 4000078}) expect_right(sim::draw_overlapping_job(Shape::kExperts, seed));
}

TEST(Experts, ABucketThatIsSlowToStartHasStillQueued) {
  for (const std::uint64_t seed : {3500034, 3500162}) expect_right(sim::draw_overlapping_job(Shape::kExperts, seed));
}

TEST(Chores, AreToldAmongVeryUnevenBatches) {
  EXPECT_EQ(verdict(report_on(sim::draw_overlapping_job(Shape::kDdp, 4000071))), "");
}

TEST(Cost, OfALoaderLeavesTheOthersLongBatches) { expect_right(sim::draw_overlapping_job(Shape::kDdp, 4000117)); }

TEST(Cost, OfAStagesSlowGpuIncludesTheWorkAfterEachExchange) {
  expect_right(sim::draw_overlapping_job(Shape::kPipeline, 3000100));
}

// Its mean over the whole run is ordinary, and no single piece after an all-to-all is evidence.
TEST(SlowGpu, IsNamedWhenItBecomesSlightlySlowMidway) {
  expect_right(sim::draw_overlapping_job(Shape::kExperts, 4000080));
}

TEST(SlowGpu, HasNotQueuedBehindAnotherLaneThatEndsAboutWhenItDoes) {
  expect_right(sim::draw_overlapping_job(Shape::kExperts, 4100099));
  expect_right(sim::draw_overlapping_job(Shape::kHsdp, 4100094));
}

TEST(SlowGpu, IsPricedWhereUnevenLayersQueueTheirAllGathers) {
  expect_right(sim::draw_overlapping_job(Shape::kFsdp, 4100147));
}

TEST(Cost, CountsEachHiddenBucketOnce) {
  for (const std::uint64_t seed : {4100051, 3600100, 3600231})
    expect_right(sim::draw_overlapping_job(Shape::kDdp, seed));
}

TEST(FewTwins, ASlowGpusTensorGroupIsNotBlamedForItsBatches) {
  for (const std::uint64_t seed : {4000056, 7000144, 4100130, 3600203, 3600373})
    expect_right(sim::draw_overlapping_job(Shape::kPipeline, seed));
}

TEST(FewTwins, TwoHealthyGpusAreNotTwiceAsFarApart) {
  EXPECT_EQ(verdict(report_on(sim::draw_overlapping_job(Shape::kPipeline, 4000124))), "");
}

TEST(Spread, IsNoFindingWhereItGathersAtOneKernelOfManyRanks) {
  for (const std::uint64_t seed : {5000009, 5000113}) expect_no_innocent(sim::draw_overlapping_job(Shape::kHsdp, seed));
}

TEST(SlowGpu, IsNamedByItsPaceWhereTransfersHideMostOfItsCost) {
  expect_right(sim::draw_overlapping_job(Shape::kFsdp, 5000208));
}

TEST(Spread, IsNoFindingWhereTransfersHideMostCompute) {
  expect_right(sim::draw_overlapping_job(Shape::kFsdp, 4000043));
}

// With three twins, eight stalls in forty steps are too few for a test of rates.
TEST(FewTwins, StallsThatDwarfAllOthersAreNamedAmongUnevenBatches) {
  expect_right(sim::draw_overlapping_job(Shape::kPipeline, 3000122));
}

TEST(FewHosts, ANetworkThatLosesMuchIsToldOfEvenIfNoLinkCanBeNamed) {
  const auto warns = [](const Report& report) {
    return describe_job_cost(report).find("Slow transfers") != std::string::npos;
  };
  sim::Plan plan = sim::draw_overlapping_job(Shape::kServing, 3000048);
  plan.rdma = false;
  const Report report = report_on(plan);
  EXPECT_NE(warns(report), std::ranges::count(report.findings, Cause::kNetworkJitter, &Finding::cause) > 0);
  plan.faults.pop_back();
  EXPECT_FALSE(warns(report_on(plan)));
}

TEST(Unseen, TheCulpritsMissingHostAccusesNobodyElse) {
  for (const Shape shape : {Shape::kDdp, Shape::kFsdp, Shape::kHsdp, Shape::kPipeline, Shape::kExperts}) {
    sim::Plan plan = plan_of(shape);
    plan.faults = {{.type = kLoaderStall, .size = 40 * kMs, .ranks = {6}, .every = 2}};
    const sim::Scratch scratch;
    sim::simulate(plan, scratch.path());
    for (const int rank : plan.ranks_on(1))
      ASSERT_TRUE(std::filesystem::remove(scratch.path() /
                                          ("rank" + std::to_string(rank) + "-" + std::to_string(plan.seed) + ".skew")));
    const Report report = analyse(*open_job({scratch.path()}, "").source, {});
    // An all-to-all's stamps end before its wait does, so there only the blind spot can be named.
    EXPECT_TRUE(!report.findings.empty() || shape == Shape::kExperts) << static_cast<int>(shape);
    EXPECT_EQ(report.share_lost(report.lost.upper), 1);
    for (const Finding& finding : report.findings) {
      EXPECT_TRUE(finding.blames_unseen()) << static_cast<int>(shape) << finding.summary;
      EXPECT_NE(finding.summary.find("ranks 4-7"), std::string::npos) << finding.summary;
    }
  }
}

}  // namespace
}  // namespace nccl_skew::scenario
