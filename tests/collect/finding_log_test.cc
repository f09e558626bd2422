#include <gtest/gtest.h>

#include "collect/live/live.h"

namespace nccl_skew::collect {
namespace {

// How many seconds of reports a stage that works longer needs to be announced. Such a finding is always doubtful.
int probation_of(Nanos first_report, bool costly) {
  FindingLog log;
  for (int second = 0; second < 60; ++second) {
    Report report;
    report.job.hosts.resize(1);
    report.job.ranks.resize(1);
    report.end = first_report + second * kSecond;
    Finding& finding = report.findings.emplace_back();
    finding.cause = Cause::kArrivalJitter;
    finding.kind = Kind::kRole;
    finding.ranks = {0};
    finding.end = report.end;
    finding.occurrences = 100;
    finding.costly = costly;
    if (!log.update(report, 1, report.end).empty()) return second;
  }
  return -1;
}

TEST(Probation, IsHalvedForACostlyFindingThatTookLongToStandOut) {
  EXPECT_EQ(probation_of(30 * kSecond, true), 10);
  EXPECT_EQ(probation_of(30 * kSecond, false), 20);
  EXPECT_EQ(probation_of(2 * kSecond, true), 18);
}

}  // namespace
}  // namespace nccl_skew::collect
