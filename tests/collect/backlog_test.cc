#include <gtest/gtest.h>

#include "collect/live/live_job.h"

namespace nccl_skew::collect {
namespace {

constexpr Nanos kTick = 100 * kMillisecond;

// In a minute, with a lag that stays.
int skims(double cost, Nanos lag) {
  Backlog backlog;
  int count = 0;
  for (Nanos now = 0; now < 60 * kSecond; now += kTick) count += backlog.calls_for_skimming(now, lag, cost) ? 1 : 0;
  return count;
}

TEST(Backlog, OfAnAnalysisThatCatchesUpAfterEachSegmentIsNotSkimmed) {
  Backlog backlog;
  for (Nanos start = 0; start < 60 * kSecond; start += 5 * kSecond) {
    EXPECT_FALSE(backlog.calls_for_skimming(start, kTick, 0.5));
    EXPECT_FALSE(backlog.calls_for_skimming(start + 2 * kSecond, 2 * kSecond, 0.5));
  }
}

TEST(Backlog, ThatStaysIsSkimmedEveryFewSeconds) { EXPECT_EQ(skims(1, 2 * kSecond), 19); }

TEST(Backlog, OfACheapJobIsNeverSkimmed) { EXPECT_EQ(skims(0.01, 20 * kSecond), 0); }

}  // namespace
}  // namespace nccl_skew::collect
