// Both sides of the probe's protocol, on two threads.
#include <gtest/gtest.h>

#include <functional>
#include <thread>

#include "cuda/probe/host_side.h"

namespace nccl_skew::cuda::probe {
namespace {

constexpr Word kLong = 60 * kSecond;

struct GpuSide : HostSide {
  std::function<Word()> now;
  static void relax(unsigned) { usleep(100); }
};

std::vector<Bracket> interrogation(Mailbox& box, Word start_within, Word patience) {
  std::vector<Bracket> brackets;
  HostSide host;
  interrogate(host, box, HostSide::now() + start_within, patience, [&](const Bracket& b) { brackets.push_back(b); });
  return brackets;
}

TEST(Probe, EveryStampLiesInItsBracketAlsoWhereItsLowBitsWrap) {
  for (const Word start : {Word{1'800'000'000} * kSecond, (Word{25} << 56) - 500'000}) {
    const Word offset = start - HostSide::now();
    Mailbox box;
    GpuSide gpu{{}, [&] { return HostSide::now() + offset; }};
    std::thread kernel([&] { serve(gpu, box, kLong); });
    const std::vector<Bracket> brackets = interrogation(box, kLong, kLong);
    kernel.join();
    ASSERT_EQ(brackets.size(), kRounds);
    for (const Bracket& bracket : brackets) {
      EXPECT_LE(bracket.before, bracket.stamp - offset);
      EXPECT_GE(bracket.after, bracket.stamp - offset);
    }
  }
}

TEST(Probe, TheTickIsTheTimersLongestOrdinaryStep) {
  Word time = 0;
  int readings = 0;
  // A microsecond in units of 32 ns, with one pause between readings.
  GpuSide slow{{}, [&] { return (time += ++readings == 90 ? 50'000 : 40) / 1000 * 1000 / 32 * 32; }};
  EXPECT_EQ(measure_tick(slow), 1024U);
  GpuSide fast{{}, [&] { return (time += 20) / 32 * 32; }};
  EXPECT_EQ(measure_tick(fast), 32U);
}

TEST(Probe, TheKernelEndsWithoutAHostAndWithABrokenTimer) {
  Word time = 0;
  Mailbox abandoned;
  GpuSide running{{}, [&] { return time += 1000; }};
  serve(running, abandoned, 50'000);
  EXPECT_EQ(abandoned.finished, 1U);
  EXPECT_LT(time, 100'000U);

  Mailbox box;
  GpuSide frozen{{}, [] { return Word{7}; }};
  serve(frozen, box, kLong);
  EXPECT_EQ(box.tick, 0U);
  EXPECT_TRUE(interrogation(box, kLong, kLong).empty());
}

TEST(Probe, TheHostGivesUpAndALateKernelLeavesAtOnce) {
  Mailbox box;
  EXPECT_TRUE(interrogation(box, kMillisecond, kLong).empty());
  int readings = 0;
  GpuSide late{{}, [&] { return static_cast<Word>(++readings); }};
  serve(late, box, kLong);
  EXPECT_EQ(readings, 0);
  EXPECT_EQ(box.finished, 1U);

  Mailbox silent{.ready = 1};
  EXPECT_TRUE(interrogation(silent, kLong, kMillisecond).empty());
  EXPECT_EQ(silent.ping, kStop);
}

}  // namespace
}  // namespace nccl_skew::cuda::probe
