// Jobs whose collectives are so frequent that they are stamped in bursts.
#include "burst_score.h"
#include "outputs/json/json.h"
#include "parallel/threads.h"
#include "scenario.h"

namespace nccl_skew::scenario {
namespace {

using sim::kSec;

bool warns(const Report& report, const std::string& words) {
  return std::ranges::any_of(report.warnings, [&](const std::string& w) { return w.find(words) != std::string::npos; });
}

std::uint64_t collectives_in(const sim::Plan& plan) { return std::uint64_t{2} * plan.model.layers * plan.steps; }

void expect_named_soon_and_priced(const sim::Plan& plan) {
  const sim::Scratch scratch;
  const sim::Truth truth = sim::simulate(plan, scratch.path());
  const Report report = analyse(*open_job({scratch.path()}, "").source, {});
  EXPECT_GT(as_real(report.collectives) * kSec / as_real(report.covered()), 15'000);
  EXPECT_EQ(report.collectives, collectives_in(plan));
  EXPECT_LT(report.stamped_share(), 0.1);
  ASSERT_EQ(report.findings.size(), 1U) << verdict(report);
  const FaultScore score = score_fault(report, plan, 0);
  EXPECT_NEAR(score.priced.likely, score.truth, 0.02);
  EXPECT_TRUE(score.priced.lower <= score.truth && score.truth <= score.priced.upper);
  EXPECT_TRUE(report.findings[0].costly);
  const LiveScore live = follow_live(plan, scratch.path(), truth);
  EXPECT_LT(live.named_after.value_or(kInfinity), 10 * kSec);
  EXPECT_FALSE(live.accused_an_innocent);
}

TEST(Bursts, ARecurringStallIsNamedSoonAndPricedForTheWholeRun) {
  for (const double period : {10 * kMs, 500 * kMs}) {
    sim::Plan plan = sim::draw_fast_server(2, 12 * kSec);
    plan.faults = {recurring_stall(plan, 2, 2 * kSec, period, 0.1)};
    expect_named_soon_and_priced(plan);
  }
}

TEST(Bursts, SoIsASlowGpuBesideARankThatStampsEverything) {
  sim::Plan plan = sim::draw_fast_server(1, 8 * kSec);
  plan.unbudgeted_rank = 1;
  plan.faults = {{.type = kSlowGpu, .size = 0.8, .ranks = {3}, .first_step = plan.steps / 4}};
  expect_named_soon_and_priced(plan);
}

TEST(Bursts, AHealthyJobHasNoFindingAndItsWholeLength) {
  sim::Plan plan = sim::draw_fast_server(3, 4 * kSec);
  const Report sampled = report_on(plan);
  plan.budget = 0;
  const Report whole = report_on(plan);
  EXPECT_EQ(verdict(sampled), "");
  EXPECT_TRUE(sampled.warnings.empty()) << sampled.warnings.front();
  EXPECT_EQ(sampled.collectives, whole.collectives);
  EXPECT_NEAR(as_real(sampled.covered()) / as_real(whole.covered()), 1, 0.01);
  EXPECT_NEAR(as_real(sampled.waits.total()) / as_real(whole.waits.total()), 1, 0.1);
  ASSERT_TRUE(sampled.steps && whole.steps);
  EXPECT_EQ(sampled.steps->operations, whole.steps->operations);
  EXPECT_NEAR(sampled.steps->mean.total() / whole.steps->mean.total(), 1, 0.01);
}

TEST(Bursts, OneStallIsNotScaledUpWhereABurstMeetsItAndIsToldOfWhereNoneDoes) {
  sim::Plan plan = sim::draw_fast_server(2, 3 * kSec);
  const sim::Scratch scratch;
  sim::simulate(plan, scratch.path());
  std::vector<std::uint64_t> heavy;
  analyse(*open_job({scratch.path()}, "").source, {}, [&](const Segment& segment, const Alignment&) {
    for (const Operation& operation : segment.operations) {
      if (operation.calls.front().weight > 8) heavy.push_back(operation.sequence);
    }
  });
  const int in_burst = static_cast<int>(heavy.at(128)) / (2 * plan.model.layers);
  for (const int step : {in_burst, in_burst - 20}) {
    plan.faults = {{.type = kLoaderStall, .size = 100 * kMs, .ranks = {2}, .first_step = step, .last_step = step}};
    const Report report = report_on(plan);
    EXPECT_EQ(verdict(report), step == in_burst ? "arrival_jitter device 2 host" : "");
    EXPECT_EQ(warns(report, "1 pause of"), step != in_burst);
    EXPECT_GE(report.lost.upper, 99 * kMs);
    if (step == in_burst) {
      EXPECT_NEAR(report.findings.at(0).lost.likely, 100 * kMs, 15 * kMs);
    }
  }
}

TEST(Bursts, AJobsOwnRegularPausesAreNoFindingAndNoWarning) {
  sim::Plan plan = sim::draw_fast_server(2, 4 * kSec);
  plan.faults = {{.type = kLoaderStall, .size = 24 * kMs, .ranks = {0, 1, 2, 3}, .every = 200}};
  const Report report = report_on(plan);
  EXPECT_EQ(verdict(report), "");
  EXPECT_TRUE(report.warnings.empty()) << report.warnings.front();
  EXPECT_LT(report.share_lost(report.lost.likely), 0.1);
}

TEST(Bursts, AStallDoesNotStandForTheTimesWhenTheServerWasIdle) {
  sim::Plan plan = sim::draw_fast_server(2, 6 * kSec);
  plan.faults = {recurring_stall(plan, 2, 0.5 * kSec, 200 * kMs, 0.05)};
  for (const int every : {19, 31}) {
    plan.faults.push_back(
        {.type = kLoaderStall, .size = 10 * kMs, .ranks = {0, 1, 2, 3}, .first_step = 400, .every = every});
  }
  const FaultScore score = score_fault(report_on(plan), plan, 0);
  EXPECT_TRUE(score.named);
  EXPECT_NEAR(score.priced.likely, score.truth, 0.02);
}

TEST(Bursts, AHangBetweenThemIsNamedButNotProven) {
  sim::Plan plan = sim::draw_fast_server(2, 1 * kSec);
  plan.absent_rank = 2;
  for (const int unbudgeted : {-1, 0, 2}) {
    plan.unbudgeted_rank = unbudgeted;
    const Report report = report_on(plan);
    EXPECT_EQ(verdict(report), "hang never_called 2") << unbudgeted;
    EXPECT_FALSE(report.findings.at(0).proven);
  }
}

TEST(Bursts, AServerThatFallsIdleHasNoHangButIsSaidToBeInDoubt) {
  sim::Plan plan = sim::draw_fast_server(2, 1 * kSec);
  plan.absent_rank = plan.ranks();  // so all make the last call
  const Report report = report_on(plan, {.hang_timeout = 5 * kSecond});
  EXPECT_EQ(verdict(report), "");
  EXPECT_TRUE(warns(report, "idle or hung"));
}

TEST(Bursts, AJobOnSeveralHostsGivesTheSameReportHoweverItIsDivided) {
  sim::Plan plan{
      .shape = sim::Shape::kHsdp, .tensor = 2, .data = 3, .steps = 1200, .piece = 400 * kUs, .budget = 0.0002};
  plan.unbudgeted_rank = 3;
  plan.faults = {{.type = kLoaderStall, .size = 30 * kMs, .ranks = {4}, .first_step = 400, .every = 20}};
  const sim::Scratch scratch;
  sim::simulate(plan, scratch.path());
  std::set<std::string> texts;
  for (const std::size_t threads : {1, 3}) {
    set_thread_count(threads);
    const Report report = analyse(*open_job({scratch.path()}, "").source, {});
    EXPECT_EQ(verdict(report), "arrival_jitter device 4 host");
    EXPECT_TRUE(report.stamped_share() < 0.5 && report.incomplete == 0) << report.stamped_share();
    const FaultScore score = score_fault(report, plan, 0);
    EXPECT_NEAR(score.priced.likely, score.truth, 0.02);
    std::ostringstream json;
    write_json(json, report);
    texts.insert(json.str());
  }
  EXPECT_EQ(texts.size(), 1U);
}

}  // namespace
}  // namespace nccl_skew::scenario
