#include <gtest/gtest.h>

#include <map>
#include <random>

#include "graph/cost/balance.h"
#include "graph/kernels/kernels.h"
#include "nccl_skew/compute_log.h"

namespace nccl_skew {
namespace {

// The amounts are small, so balances often land on zero and leave it again.
TEST(Balance, AgreesWithAPlainSum) {
  std::mt19937 random(1);
  Balance balance;
  for (int round = 0; round < 500; ++round, balance.clear()) {
    std::map<Index, Nanos> plain;
    for (int entry = 0; entry < 30; ++entry) {
      const auto account = static_cast<Index>(random() % 5);
      const Nanos amount = static_cast<Nanos>(random() % 5) - 2;
      balance.add(account, amount);
      plain[account] += amount;
    }
    double owed = 0;
    for (const auto& [account, sum] : plain) owed += as_real(std::max<Nanos>(sum, 0));
    ASSERT_EQ(balance.owed(), owed);
    ASSERT_EQ(balance.entries().size(), plain.size());
    for (const Charge& entry : balance.entries()) ASSERT_EQ(entry.amount, plain[entry.account]);
  }
}

TEST(Kernels, OneThatWasLaunchedAfterAnothersFinishDidNotQueueBehindIt) {
  const KernelNode first{.finish = 1000, .slack = 500, .stamped = true};
  EXPECT_TRUE(first.holds_up({.arrival = 1200}, 0));
  EXPECT_TRUE(first.holds_up({.launch = 900, .arrival = 1200}, 0));
  EXPECT_FALSE(first.holds_up({.launch = 1100, .arrival = 1200}, 0));
}

ComputeLog::Kernel kernel(std::uint64_t launch, Nanos start_ms, Nanos end_ms) {
  return {launch, start_ms * kMillisecond, end_ms * kMillisecond};
}
constexpr KernelInput kNoInput{-1, 99};

TEST(ComputeLog, AQueuedKernelsInputIsTheComputeLaunchedBeforeIt) {
  ComputeLog log;
  log.add_compute(kernel(1, 0, 10));
  EXPECT_EQ(log.add_nccl(kernel(2, 10, 35)).value_or(kNoInput).age, 0);
  log.add_compute(kernel(3, 10, 20));
  log.add_compute(kernel(5, 20, 30));  // it starts earlier, but was launched later
  const KernelInput queued = log.add_nccl(kernel(4, 35, 60)).value_or(kNoInput);
  EXPECT_EQ(queued.age, 15 * kMillisecond);
  EXPECT_EQ(queued.awaited, 0);
}

TEST(ComputeLog, APauseShowsWhichKernelComputeWaitedFor) {
  ComputeLog log;
  log.add_compute(kernel(1, 0, 10));
  log.add_nccl(kernel(2, 10, 20));
  log.add_nccl(kernel(3, 20, 40));
  log.add_compute(kernel(4, 20, 45));
  EXPECT_EQ(log.add_nccl(kernel(5, 45, 50)).value_or(kNoInput).awaited, 2);
}

TEST(ComputeLog, SaysNothingOfAKernelThatDidNotFollowCompute) {
  ComputeLog log;
  EXPECT_FALSE(log.add_nccl(kernel(1, 0, 5)));
  log.add_compute(kernel(2, 5, 30));
  EXPECT_FALSE(log.add_nccl(kernel(3, 10, 20)));
}

}  // namespace
}  // namespace nccl_skew
