// A scenario is a plan, a question and the expected answer.
#pragma once

#include <gtest/gtest.h>

#include "analysis/analysis.h"
#include "sim/scratch.h"
#include "sim/simulate.h"
#include "sources/sources.h"
#include "text/format.h"

namespace nccl_skew::scenario {

using sim::kMs;
using sim::kUs;
using enum sim::FaultType;

inline Report report_on(const sim::Plan& plan, const Options& options = {}) {
  const sim::Scratch scratch;
  sim::simulate(plan, scratch.path());
  Report report = analyse(*open_job({scratch.path()}, "").source, options);
  Total by_rank = 0;
  for (const RankRow& row : report.ranks) by_rank += row.waits.total();
  EXPECT_TRUE(by_rank == report.waits.total());
  return report;
}

// Every finding, as in "arrival_jitter device 3 gpu; network_jitter link 1>2".
inline std::string verdict(const Report& report) {
  std::string text;
  for (const Finding& finding : report.findings) {
    text += std::string(text.empty() ? "" : "; ") + name_of(finding.cause) + " " + name_of(finding.kind);
    for (const Link& link : finding.links) text += " " + std::to_string(link.from) + ">" + std::to_string(link.to);
    if (finding.links.empty() && finding.kind != Kind::kMoving)
      text += " " + format_ranges({finding.ranks.begin(), finding.ranks.end()});
    if (finding.origin != Origin::kNone) text += std::string(" ") + name_of(finding.origin);
  }
  return text;
}

inline std::string verdict(const sim::Plan& plan) { return verdict(report_on(plan)); }
inline double share(Total part, const Report& report) {
  return as_real(part) / as_real(report.waits.total() - report.startup_wait);
}

}  // namespace nccl_skew::scenario
