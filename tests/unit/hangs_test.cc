#include <gtest/gtest.h>

#include "diagnose/hang/hang.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

using enum Function;

// Ranks that were last heard at 100 s, and what they have been inside since 10 s.
class Hang : public testing::Test {
 protected:
  void make(Index ranks, const std::vector<std::vector<Index>>& communicators) {
    job.hosts = {{"node0"}};
    for (Index rank = 0; rank < ranks; ++rank) job.ranks.push_back({.number = rank});
    for (const auto& members : communicators) job.communicators.push_back({.members = members});
    classify_communicators(job);
    statuses.assign(ranks, {.heard = 100 * kSecond, .progressed = 10 * kSecond});
  }
  Unfinished& enter(Index rank, Index communicator, Function function = kAllReduce, std::int32_t peer = -1) {
    return statuses[rank].unfinished.emplace_back(
        Unfinished{{communicator, function, peer}, 7, 1024, 0, true, 10 * kSecond});
  }
  std::string verdict(const Options& options = {}) {
    findings = find_hangs(job, options, statuses);
    std::string text;
    for (const Finding& f : findings)
      text += std::string(text.empty() ? "" : "; ") + name_of(f.kind) + " " +
              format_ranges({f.ranks.begin(), f.ranks.end()}) + (f.proven ? "" : "?");
    return text;
  }

  Job job;
  std::vector<RankStatus> statuses;
  std::vector<Finding> findings;
};

TEST_F(Hang, IsFollowedAcrossCommunicatorsAndMessages) {
  make(5, {{0, 1, 2}, {2, 3}, {3, 4}});
  enter(0, 0);
  enter(1, 0);
  enter(2, 1, kRecv, 1);
  enter(3, 2);
  ASSERT_EQ(verdict(), "never_called 4");
  EXPECT_EQ(findings[0].chain, (std::vector<Index>{1, 2, 3, 4}));
  EXPECT_EQ(findings[0].stuck.size(), 5U);
  EXPECT_EQ(findings[0].size, 90 * kSecond);
  enter(4, 2).started = false;
  EXPECT_EQ(verdict(), "not_started 4");
  statuses[4].heard = 10 * kSecond;
  EXPECT_EQ(verdict(), "gone 4");
}

class Abort : public Hang {
 protected:
  // Rank 2 stopped after number 6. The others were in number 7 from 10 s until they aborted, and then ended.
  void strand(Nanos until) {
    make(3, {{0, 1, 2}});
    for (Index rank = 0; rank < 3; ++rank) {
      const Finished last =
          rank == 2 ? Finished{6, 1024, {9 * kSecond, 10 * kSecond}} : Finished{7, 1024, {10 * kSecond, until}};
      statuses[rank] = {.heard = until,
                        .closed = true,
                        .progressed = last.time.end,
                        .longest = last.time.end - last.time.begin,
                        .finished = {{{0, kAllReduce, -1}, {last, last}}},
                        .complete_from = kMinTime};
    }
  }
};

TEST_F(Abort, NamesTheRankThatNeverCalledHoweverSoonItCame) {
  strand(90 * kSecond);
  ASSERT_EQ(verdict(), "never_called 2");
  EXPECT_EQ(findings[0].size, 80 * kSecond);
  strand(10 * kSecond + 300 * kMillisecond);
  EXPECT_EQ(verdict({.hang_timeout = 60 * kSecond}), "never_called 2?");
}

TEST_F(Abort, NamesARankThatWasKilledAsTheWaitBegan) {
  strand(90 * kSecond);
  statuses[2].closed = false;
  statuses[2].heard = 10 * kSecond;
  EXPECT_EQ(verdict(), "gone 2");
}

TEST_F(Abort, IsNotReadIntoATraceThatMayLackTheCall) {
  strand(90 * kSecond);
  statuses[2].complete_from = 50 * kSecond;
  EXPECT_EQ(verdict(), "");
  strand(90 * kSecond);  // it left through _exit, right after a long last barrier
  statuses[2].closed = false;
  statuses[2].heard = 90 * kSecond - 300 * kMillisecond;
  EXPECT_EQ(verdict(), "");
}

TEST_F(Hang, DoesNotBlameTheRankWhoseWatchdogFiredFirst) {
  make(3, {{0, 1, 2}});
  enter(0, 0).abandoned = statuses[0].heard = 70 * kSecond;
  enter(1, 0);
  EXPECT_EQ(verdict(), "never_called 2");
}

TEST_F(Hang, NamesRanksThatDisagree) {
  make(3, {{0, 1, 2}});
  enter(0, 0);
  enter(2, 0);
  statuses[1].finished[{0, kAllReduce, -1}] = {.last = {7, 512}};
  ASSERT_EQ(verdict(), "mismatch 1");
  EXPECT_NE(findings[0].summary.find("rank 1 gave 512 bytes; ranks 0,2 gave 1024 bytes"), std::string::npos);
  statuses[1].finished.clear();
  enter(1, 0, kAllGather);
  ASSERT_EQ(verdict(), "mismatch 1");
  EXPECT_NE(findings[0].summary.find("rank 1 called AllGather:7"), std::string::npos);
}

TEST_F(Hang, ShowsACycleAndItsVictims) {
  make(4, {{0, 3}, {0, 1}, {1, 2}, {2, 0}});
  enter(3, 0);
  for (Index rank = 0; rank < 3; ++rank) enter(rank, rank + 1);
  ASSERT_EQ(verdict(), "cycle 0-2");
  EXPECT_EQ(findings[0].stuck.size(), 4U);
}

TEST_F(Hang, TellsADeadLinkFromThoseThatItStarves) {
  make(3, {{0, 1, 2}});
  for (Index rank = 0; rank < 3; ++rank) enter(rank, 0);
  EXPECT_EQ(verdict(), "group 0-2?");
  for (int rank = 0; rank < 3; ++rank) {
    statuses[rank].unfinished[0].transfers = {{.peer = (rank + 1) % 3, .send = true, .begun = 2, .ended = 2},
                                              {.peer = (rank + 2) % 3, .begun = 4, .ended = rank == 2 ? 1U : 2U}};
  }
  ASSERT_EQ(verdict(), "link 1-2");
  EXPECT_EQ(findings[0].links, (std::vector<Link>{{1, 2, 0}}));
}

TEST_F(Hang, SaysWhenTheRootMayHaveNoTrace) {
  make(2, {{0, kNobody, 1}});
  enter(0, 0);
  enter(1, 0);
  EXPECT_EQ(verdict(), "untraced 0-1?");
}

TEST_F(Hang, GivesEachOfTwoRootsItsOwnFinding) {
  make(4, {{0, 1}, {2, 3}});
  enter(0, 0);
  enter(2, 1);
  statuses[3].heard = 9 * kSecond;
  EXPECT_EQ(verdict(), "gone 3; never_called 1");
}

TEST_F(Hang, NeedsMoreThanTheJobsOrdinaryWait) {
  make(2, {{0, 1}});
  enter(0, 0).since = 90 * kSecond;
  EXPECT_EQ(verdict(), "never_called 1?");
  statuses[0].longest = 8 * kSecond;
  EXPECT_EQ(verdict(), "");
  EXPECT_EQ(verdict({.hang_timeout = 5 * kSecond}), "never_called 1?");
}

TEST_F(Hang, IsNotAReceivePostedEarlyOrALostStamp) {
  make(2, {{0, 1}, {0, 1}});
  enter(0, 1, kRecv, 1);
  statuses[0].progressed = 100 * kSecond;
  EXPECT_EQ(verdict(), "");
  enter(1, 0);
  statuses[1].closed = true;
  statuses[0].finished[{0, kAllReduce, -1}] = {.last = {7, 1024}};
  EXPECT_EQ(verdict(), "");
}

}  // namespace
}  // namespace nccl_skew
