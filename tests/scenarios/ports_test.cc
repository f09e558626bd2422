// At a real fabric's speed, which the test fabric is far from. The switches' counters are made up.
#include "scenario.h"

namespace nccl_skew::scenario {
namespace {

// Eight hosts on two leaves and two spines. One port's queue is as deep as the jitter from `onset` of the run on,
// and those of two others are deeper: one at another time, and one that the slow link does not cross.
std::shared_ptr<const SwitchTelemetry> count(WallTime begin, WallTime end, double jitter, double onset) {
  constexpr double kBytesInANanosecond = 25;
  SwitchTelemetry telemetry;
  const auto connect = [&](const std::string& name, const std::string& peer, double from, double to, double depth) {
    Counter queue{Signal::kPeakDepth, "3"};
    for (WallTime at = begin; at < end; at = at + kSecond) {
      const double share = as_real(at + kSecond / 2 - begin) / as_real(end - begin);
      queue.spans.push_back(
          {at, at + kSecond, share >= from && share < to ? depth * jitter * kBytesInANanosecond : 9000});
    }
    telemetry.switches[name]["to-" + peer] = {peer, "to-" + name, {queue}};
  };
  for (int host = 0; host < 8; ++host) connect(fmt::format("leaf{}", host % 2), fmt::format("node{}", host), 0, 0, 0);
  for (const char* leaf : {"leaf0", "leaf1"}) {
    for (const char* spine : {"spine0", "spine1"}) {
      connect(leaf, spine, 0, 0, 0);
      connect(spine, leaf, 0, 0, 0);
    }
  }
  connect("leaf0", "spine1", onset, 2, 1);
  connect("leaf0", "spine0", 0.1, 0.4, 2);
  connect("leaf1", "node5", 0.5, 2, 2);
  return std::make_shared<const SwitchTelemetry>(std::move(telemetry));
}

Report with_counters(const sim::Plan& plan, double jitter, double onset = 0.5) {
  const FabricSources fabric{
      .telemetry = [=](WallTime begin, WallTime end) { return count(begin, end, jitter, onset); }};
  return report_on(plan, {.fabric = std::make_shared<const FabricSources>(fabric)});
}

TEST(Ports, JitterOfSomeMicrosecondsLeadsToItsQueue) {
  for (const double jitter : {20 * kUs, 50 * kUs, 100 * kUs}) {
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
      const sim::Fault fault{kJitteryLink, jitter, {}, {{0, 2, 0}}, 100};
      const Report report =
          with_counters({.seed = seed, .data = 16, .steps = 200, .piece = 20 * kMs, .faults = {fault}}, jitter);
      std::string named;
      for (const Finding& finding : report.findings) {
        for (const PortBlame& port : finding.ports)
          named += fmt::format("{} {} {};", port.switch_name, port.interface, port.queue);
      }
      EXPECT_EQ(named, "leaf0 to-spine1 3;") << jitter << " " << seed << " " << verdict(report);
    }
  }
}

// From half-way, the uplink of leaf0 to spine1 sends 1 Gb/s and holds each packet that long. No other port has a queue.
Report with_standing_queue(const sim::Plan& plan, double queueing) {
  constexpr double kBytesInANanosecond = 0.125;
  const auto telemetry = [=](WallTime begin, WallTime end) {
    SwitchTelemetry shallow = *count(begin, end, 0, 2);
    for (auto& [name, ports] : shallow.switches) {
      for (auto& [interface, port] : ports) {
        Counter depth{Signal::kMeanDepth, "3", port.counters.front().spans};
        Counter octets{Signal::kOctetsOut, "", depth.spans};
        for (Counter::Span& span : octets.spans) span.value = kBytesInANanosecond * kSecond;
        for (Counter::Span& span : depth.spans) {
          const bool stands = name == "leaf0" && interface == "to-spine1" && span.end - begin > end - span.begin;
          span.value = stands ? queueing * kBytesInANanosecond : 0;
        }
        port.counters = {depth, octets};
      }
    }
    return std::make_shared<const SwitchTelemetry>(std::move(shallow));
  };
  return report_on(plan, {.fabric = std::make_shared<const FabricSources>(FabricSources{.telemetry = telemetry})});
}

TEST(Ports, AShallowQueueThatStandsIsNamedByTheQuickestMessages) {
  for (const double delay : {20 * kUs, 50 * kUs, 100 * kUs}) {
    const sim::Fault fault{kSlowLink, delay, {}, {{0, 2, 0}}, 100};
    const Report report = with_standing_queue(
        {.data = 16, .steps = 200, .piece = 20 * kMs, .link_speed = 0.05, .faults = {fault}}, delay);
    ASSERT_EQ(report.findings.size(), 1U) << delay << " " << verdict(report);
    const Finding& finding = report.findings[0];
    ASSERT_EQ(finding.ports.size(), 1U) << delay;
    EXPECT_EQ(finding.ports[0].switch_name + " " + finding.ports[0].interface, "leaf0 to-spine1");
    EXPECT_EQ(finding.links, (std::vector<Link>{{0, 2, 0}}));
    EXPECT_NEAR(as_real(finding.size), delay, delay / 3);
  }
}

TEST(Ports, AStandingQueueThatDelaysNoLinkAccusesNobody) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    const sim::Plan plan{
        .seed = seed, .data = 16, .steps = 200, .piece = 20 * kMs, .tree = seed % 2 == 0, .ntp = seed > 6};
    EXPECT_EQ(verdict(with_standing_queue(plan, seed % 3 == 0 ? 50 * kUs : 6 * kUs)), "") << seed;
  }
}

TEST(Ports, APortThatIsAlwaysBusyDoesNotClearABadNic) {
  const sim::Fault fault{kSlowNic, 200 * kUs, {}, {{0, 2, 0}, {2, 4, 0}, {0, 2, 1}, {2, 4, 1}}};
  const Report report = with_counters({.data = 16, .steps = 200, .piece = 20 * kMs, .faults = {fault}}, 100 * kUs, 0);
  ASSERT_EQ(report.findings.size(), 1U) << verdict(report);
  EXPECT_EQ(report.findings[0].host_to_drain, 1U);
  ASSERT_EQ(report.findings[0].ports.size(), 1U);
  EXPECT_FALSE(report.findings[0].ports[0].proven);
}

TEST(Ports, FullQueuesAccuseNobodyWhileNoLinkIsSlow) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const sim::Plan plan{.seed = seed,
                         .data = 16,
                         .steps = 200,
                         .piece = 20 * kMs,
                         .experts = seed % 3 == 0,
                         .tree = seed % 2 == 0,
                         .ntp = seed > 5};
    EXPECT_EQ(verdict(with_counters(plan, 100 * kUs)), "") << seed;
  }
}

}  // namespace
}  // namespace nccl_skew::scenario
