#include "parallel/mpi/cores.h"

#include <gtest/gtest.h>

namespace nccl_skew::mpi {
namespace {

TEST(Cores, AreDividedAmongThoseThatMayUseThem) {
  const std::vector<std::string> seats{"a g 111111", "a g 111111", "a g 111111", "b g 111111"};
  EXPECT_EQ(share_of_cores(seats, 0, 6), 2);
  EXPECT_EQ(share_of_cores(seats, 3, 6), 6);
}

TEST(Cores, ThatTheLauncherGaveToOneProcessStayWithIt) {
  const std::vector<std::string> seats{"a g 1111", "a g 00001111", "a g 00001111"};
  EXPECT_EQ(share_of_cores(seats, 0, 4), 4);
  EXPECT_EQ(share_of_cores(seats, 1, 4), 2);
}

TEST(Cores, NeverFallBelowOne) { EXPECT_EQ(share_of_cores({"a g 1", "a g 1", "a g 1"}, 2, 1), 1); }

TEST(Cores, AQuotaIsSharedWithinItsCgroup) {
  const std::string all(32, '1');
  const std::vector<std::string> seats{"a g " + all, "a g " + all, "a h " + all};
  EXPECT_EQ(share_of_cores(seats, 0, 4), 2);
  EXPECT_EQ(share_of_cores(seats, 2, 4), 4);
}

}  // namespace
}  // namespace nccl_skew::mpi
