#include <gtest/gtest.h>

#include "analysis/analysis.h"
#include "outputs/health/verdict.h"
#include "sim/scratch.h"
#include "sim/simulate.h"
#include "sources/sources.h"
#include "text/host_list.h"
#include "util/error.h"

namespace nccl_skew::health {
namespace {

using sim::kMs;
using sim::kUs;
using enum sim::FaultType;

Evidence evidence_of(const sim::Plan& plan) {
  const sim::Scratch scratch;
  sim::simulate(plan, scratch.path());
  return decode(encode(gather(analyse(*open_job({scratch.path()}, "").source, {}), "job")));
}

std::string with(Status status, const Evidence& evidence, const Limits& limits = {50 * kMicrosecond}) {
  std::vector<std::string> names;
  for (const HostHealth& host : judge(evidence, limits).hosts) {
    if (host.status == status) names.push_back(host.evidence.name);
  }
  return compress_hosts(names);
}
std::string excluded(const sim::Plan& plan) { return with(Status::kExcluded, evidence_of(plan)); }

TEST(Health, ACostlyFaultThatFollowsAHostExcludesIt) {
  EXPECT_EQ(excluded({.faults = {{kLateGpu, 1 * kMs, {3}}}}), "node1");
  EXPECT_EQ(excluded({.faults = {{kClockOffset, 5 * kMs, {4, 5}}}}), "node2");
  EXPECT_EQ(excluded({.faults = {{kSlowNic, 200 * kUs, {}, {{0, 2, 0}, {2, 4, 0}}}}}), "node1");
}

TEST(Health, ALoneLinkIsNamedAsALink) {
  const Evidence evidence = evidence_of({.faults = {{kSlowLink, 1 * kMs, {}, {{2, 4, 0}}}}});
  EXPECT_EQ(with(Status::kExcluded, evidence), "");
  EXPECT_EQ(with(Status::kOutside, evidence), "node[1-2]");
  const std::vector<BadLink> links = judge(evidence, {}).bad_links;
  ASSERT_EQ(links.size(), 1U);
  EXPECT_EQ(links[0].host + " " + links[0].fault.other_end, "node1 node2");
}

TEST(Health, AFaultThatCostsNextToNothingExcludesNobody) {
  for (const sim::Fault& fault : {sim::Fault{kLateHost, 10 * kMs, {3}, {}, 0, 99, 8},
                                  sim::Fault{kSlowNic, 200 * kUs, {}, {{0, 2, 0}, {2, 4, 0}}}}) {
    const Evidence evidence =
        evidence_of({.piece = fault.type == kLateHost ? 100 * kMs : 400 * kMs, .faults = {fault}});
    EXPECT_FALSE(evidence.hosts[1].faults.empty()) << fault.size;
    EXPECT_EQ(with(Status::kExcluded, evidence, {kMillisecond}), "");
  }
}

TEST(Health, OtherFaultsExcludeNobody) {
  EXPECT_EQ(excluded({.steps = 60, .faults = {{kMovingLateness, 2 * kMs}}}), "");
  EXPECT_EQ(excluded({.data = 4, .pipeline = 2, .faults = {{kSlowStage, 1 * kMs, {4, 5, 6, 7}}}}), "");
  EXPECT_EQ(excluded({.faults = {{kLateHost, 500 * kMs, {3}, {}, 10, 10, 1, true}}}), "");
  EXPECT_EQ(excluded({.data = 16, .steps = 24, .faults = {{kSharedPath, 200 * kUs, {}, {{0, 2, 0}, {8, 10, 0}}}}}), "");
  EXPECT_EQ(excluded({.data = 4, .faults = {{kClockOffset, 5 * kMs, {2, 3}}}}), "");  // either of the two
}

TEST(Health, AClusterOnNtpIsOutsideButNotExcluded) {
  const Evidence evidence = evidence_of({.data = 16, .ntp = true});
  EXPECT_EQ(with(Status::kExcluded, evidence, {kMicrosecond}), "");
  EXPECT_NE(with(Status::kOutside, evidence, {kMicrosecond}), "");
  EXPECT_EQ(with(Status::kHealthy, evidence, {5 * kMillisecond}), "node[0-7]");
}

TEST(Health, NoEvidenceIsUnknown) {
  const Evidence sound = evidence_of({});
  EXPECT_EQ(with(Status::kHealthy, sound), "node[0-3]");
  EXPECT_EQ(with(Status::kUnknown, sound, {200}), "node[0-3]");  // finer than causality can show
  EXPECT_EQ(with(Status::kUnknown, evidence_of({.network_events = false})), "node[0-3]");
  EXPECT_EQ(with(Status::kUnknown, evidence_of({.gpus_per_host = 8})), "node0");
  EXPECT_EQ(judge(sound, {}, {"node9"}).hosts.at(0).status, Status::kUnknown);
}

TEST(Health, ADaemonIsBelievedUnlessCausalityRefutesIt) {
  const Health health = judge(evidence_of({.daemon = true, .faults = {{kClockOffset, 5 * kMs, {4, 5}}}}), {200});
  EXPECT_EQ(std::pair(health.hosts[0].status, health.hosts[0].clock_basis),
            std::pair(Status::kHealthy, std::string("claimed")));
  EXPECT_EQ(std::pair(health.hosts[2].status, health.hosts[2].clock_basis),
            std::pair(Status::kExcluded, std::string("proven")));
  EXPECT_GT(health.hosts[0].clock.score, 90);
  EXPECT_EQ(health.hosts[2].clock.score, 0);
}

TEST(Health, ALaterJobClearsAHostAndAConcurrentOneDoesNot) {
  const HostEvidence faulty{
      .name = "a", .job = "1", .at = {100}, .faults = {{.size = 1, .follows_host = true, .at = {100}}}};
  for (const Nanos began : {50, 150}) {
    Evidence evidence{{faulty}};
    evidence.update({.hosts = {{.name = "a", .job = "2", .at = {200}}}, .began = {began}});
    EXPECT_EQ(with(Status::kExcluded, evidence), began < 100 ? "a" : "");
  }
}

TEST(Health, ACutAnswerIsAnError) {
  const std::string bytes = encode({{{.name = "a", .faults = {{.id = "x"}}}}, {{.from_host = "a"}}});
  for (std::size_t size = 0; size < bytes.size(); ++size) EXPECT_THROW(decode(bytes.substr(0, size)), Error);
}

TEST(HostList, ExpandsAndCompresses) {
  EXPECT_EQ(compress_hosts(expand_hosts("b, n[10,8-9]\r\nn[098-100] r[1-2]g[1-2]")),
            "b,n[8-10,098-100],r1g[1-2],r2g[1-2]");
  for (const char* bad : {"n[1", "n[]", "n[3-1]", "n[a]", "n]1[", "n[0-999999999]", "n[0-9999]m[0-9999]"})
    EXPECT_THROW(expand_hosts(bad), Error) << bad;
}

}  // namespace
}  // namespace nccl_skew::health
