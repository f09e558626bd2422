// At a real fabric's speed, which the test fabric is far from. The switches' counters are made up.
#include <random>
#include <sstream>

#include "outputs/json/json.h"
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

TEST(Ports, ALinkThroughTheQueueComesWithItsQueuePairs) {
  sim::Plan plan{
      .data = 16, .steps = 200, .piece = 20 * kMs, .faults = {{kJitteryLink, 100 * kUs, {}, {{0, 2, 0}}, 100}}};
  plan.queue_pairs = {{0, {{"mlx5_0", 1, 300, 77}, {"mlx5_0", 1, 301, 90}}},
                      {2, {{"mlx5_3", 2, 77, 300}, {"mlx5_3", 2, 78, 301}}},
                      {14, {{"mlx5_0", 1, 90, 301}}}};
  std::ostringstream out;
  write_json(out, with_counters(plan, 100 * kUs));
  std::string json = out.str();
  std::erase_if(json, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_NE(json.find(R"("queue_pairs":[{"from_device":"mlx5_0","from_port":1,"from_number":300,"to_device":"mlx5_3",)"
                      R"("to_port":2,"to_number":77,"ambiguous":false}])"),
            std::string::npos);
}

// Hosts that were booted together count their queue pairs alike, so ends name each other that do not belong together.
TEST(Ports, EveryTrueQueuePairIsListedAndNoFalseOneIsCalledSure) {
  int sure = 0;
  int false_ones = 0;
  for (std::uint64_t seed = 1; seed <= 20; ++seed) {
    std::mt19937_64 draw(seed);
    sim::Plan plan{.seed = seed, .data = 6, .gpus_per_host = 1, .steps = 10};
    std::array<std::uint32_t, 6> next{};
    for (std::uint32_t& number : next) number = 16 + draw() % (seed * seed);
    std::set<std::tuple<Index, std::uint32_t, Index, std::uint32_t>> truth;
    for (int made = 0; made < 18; ++made) {
      const int from = made % 6;
      const int to = made < 12 ? (from + 1) % 6 : from;  // NCCL flushes through one that leads to itself
      const std::uint32_t own = next[from]++;
      const std::uint32_t other = from == to ? own : next[to]++;
      plan.queue_pairs[from].push_back({"mlx5_0", 1, own, other});
      if (from != to) plan.queue_pairs[to].push_back({"mlx5_0", 1, other, own});
      truth.insert({{from, own, to, other}, {to, other, from, own}});
    }
    const Report report = with_counters(plan, 0);
    ASSERT_FALSE(report.links.empty());
    for (const LinkRow& row : report.links) {
      int true_ones = 0;
      for (const RdmaConnection& pair : row.queue_pairs) {
        const bool real = truth.contains({row.link.from, pair.from.number, row.link.to, pair.to.number});
        EXPECT_TRUE(real || pair.ambiguous) << seed;
        ++(real ? true_ones : false_ones);
        sure += pair.ambiguous ? 0 : 1;
      }
      EXPECT_EQ(true_ones, 2) << seed;
    }
  }
  EXPECT_GT(sure, 100);
  EXPECT_GT(false_ones, 0);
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
