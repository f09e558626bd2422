#include "collect/live/rebinder.h"

#include <gtest/gtest.h>

namespace nccl_skew::collect {
namespace {

// Two flows on one port, whose sender obeys at once.
class Rebinding : public testing::Test {
 protected:
  Rebinding() {
    report.job.hosts = {{"a"}};
    report.job.ranks = {{.number = 0, .stream = 10}, {.number = 1, .stream = 11}};
    report.links = {{.link = {0, 1}, .from_port = 100}, {.link = {1, 0}, .from_port = 200}};
    report.link_series.width = kSecond;
    report.findings = {{.ports = {{.cause = PortCause::kEcmpCollision, .proven = true, .links = {{0, 1}, {1, 0}}}}}};
  }

  // They collide unless the first has the `good` port.
  void run(int seconds, std::uint16_t good) {
    for (; seconds > 0; --seconds) {
      const bool collide = report.links[0].from_port != good;
      report.end = static_cast<Nanos>(++report.link_series.bins) * kSecond;
      for (const LinkRow& row : report.links)
        report.link_series.links[row.link].push_back({1, collide ? 2e6F : 1e6F, 1e6F});
      if (collide) report.findings[0].ports[0].end = report.end;
      rebinder.update(report, [&](std::uint64_t stream, wire::Move move) {
        report.links[stream - 10].from_port = move.back ? move.port : ++last_port;
        moves += move.back ? "<" : std::to_string(stream - 10);
      });
    }
  }

  Report report;
  Rebinder rebinder;
  std::uint16_t last_port = 1000;
  std::string moves;
};

TEST_F(Rebinding, AMoveThatGainsNothingIsUndoneAndOneThatHelpsStays) {
  run(100, 1003);
  EXPECT_EQ(moves, "0<1<0");
}

TEST_F(Rebinding, ItGivesUpWithEveryFlowWhereItWas) {
  run(500, 0);
  EXPECT_EQ(std::ssize(moves), 2 * 2 * threshold::kMostMoves);
  EXPECT_EQ(report.links[0].from_port, 100);
  EXPECT_EQ(report.links[1].from_port, 200);
}

TEST_F(Rebinding, OnlyAProvenCollisionOnOurOwnTransportMovesAFlow) {
  PortBlame& port = report.findings[0].ports[0];
  port.proven = false;
  run(20, 1);
  port.proven = true;
  port.cause = PortCause::kNoisyNeighbour;
  run(20, 1);
  port.cause = PortCause::kEcmpCollision;
  for (LinkRow& row : report.links) row.from_port = 0;
  run(20, 1);
  EXPECT_EQ(moves, "");
}

}  // namespace
}  // namespace nccl_skew::collect
