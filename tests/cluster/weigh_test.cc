#include <gtest/gtest.h>

#include <random>

#include "history/weigh/parts.h"
#include "scenarios/month_score.h"
#include "text/format.h"

namespace nccl_skew::history {
namespace {

// One letter for each job: its user's, in capitals if the part was at fault.
Conviction try_jobs(std::string_view jobs, double chance = 0.0005, bool on_probation = false) {
  std::vector<Trial> trials;
  for (const char job : jobs)
    trials.push_back({std::isupper(job) != 0, chance, std::string_view("abc").substr(std::tolower(job) - 'a', 1)});
  return try_part(trials, 8192, on_probation);
}

TEST(Weigh, TwoUsersOrThreeJobsOfOneConvictAPart) {
  EXPECT_EQ(try_jobs("abcA"), Conviction::kNone);
  EXPECT_EQ(try_jobs("abcAB"), Conviction::kUnsure);
  EXPECT_EQ(try_jobs("abcAB", 0.0001), Conviction::kSure);
  EXPECT_EQ(try_jobs("abcAbBC"), Conviction::kSure);
  EXPECT_EQ(try_jobs("abcAA"), Conviction::kNone);
  EXPECT_EQ(try_jobs("abcAAA"), Conviction::kSure);
}

TEST(Weigh, FaultsThatThoseUsersHaveEverywhereConvictNothing) { EXPECT_EQ(try_jobs("ABAB", 0.1), Conviction::kNone); }

TEST(Weigh, OneCleanJobDoesNotClearAPartButManyDo) {
  EXPECT_EQ(try_jobs("ABCa"), Conviction::kSure);
  EXPECT_EQ(try_jobs("ABCabcabc"), Conviction::kNone);
}

TEST(Weigh, OnProbationOneFaultIsEnoughUnlessItIsCommon) {
  EXPECT_EQ(try_jobs("aB", 0.001, true), Conviction::kSure);
  EXPECT_EQ(try_jobs("aB", 0.5, true), Conviction::kNone);
}

TEST(Weigh, ASoundPartIsHardlyEverConvicted) {
  std::mt19937_64 random(1);
  int convicted = 0;
  for (int part = 0; part < 8192; ++part) {
    std::string jobs;
    for (int job = 0; job < 20; ++job) jobs += (random() % 100 < 3 ? "ABC" : "abc")[random() % 3];
    convicted += try_jobs(jobs, 0.03) == Conviction::kSure ? 1 : 0;
  }
  EXPECT_EQ(convicted, 0);
}

TEST(Weigh, ARiseIsATrendAndNoiseOrOneOddJobIsNot) {
  EXPECT_EQ(find_worsening(std::array{0.0, 0.008, 0.014, 0.025}), std::pair(0.0, 0.025));
  EXPECT_FALSE(find_worsening(std::array{0.0, 0.001, 0.002, 0.003}));
  EXPECT_FALSE(find_worsening(std::array{0.0, 0.001, 0.002, 0.2}));
  EXPECT_FALSE(find_worsening(std::array{0.03, 0.02, 0.01, 0.0}));
}

TEST(Weigh, AMonthNamesItsBadPartsAndDrainsNoGoodOne) {
  const sim::Month month = sim::draw_month({.seed = 2, .hosts = 40, .jobs = 60, .bad_gpus = 2, .bad_hosts = 1});
  const scenario::MonthScore score = scenario::score_month(month, scenario::record_month(month));
  for (const std::size_t jobs : score.named_after) EXPECT_TRUE(jobs >= 1 && jobs <= 3) << jobs;
  EXPECT_EQ(score.wrongly_drained, std::set<std::string>());
}

}  // namespace
}  // namespace nccl_skew::history
