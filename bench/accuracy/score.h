// Sets one report beside the truth.
#pragma once

#include <optional>

#include "model/report/report.h"
#include "sim/simulate.h"

namespace bench {

struct FaultScore {
  sim::Fault fault;
  nccl_skew::Cause cause;
  // The cause of the finding that names the culprit. Failing that, of one that names an innocent.
  std::optional<nccl_skew::Cause> verdict;
  bool right = false;  // cause and culprit, and nothing in the whole report names an innocent
  bool naive_right = false;
  std::optional<bool> origin_right;  // of a late GPU or host that was named
};

struct JobScore {
  std::vector<FaultScore> faults;
  std::vector<nccl_skew::Cause> innocents;  // of the findings that name one
  bool rank_blamed = false;

  int offsets_outside = 0;  // true clock or timer offsets outside their bounds
  int unbounded = 0;
  std::vector<double> clock_errors;     // of each host's estimate
  std::vector<double> widths;           // of its bounds, in the smallest round trip between it and the reference host
  std::vector<double> widths_per_link;  // in the smallest round trip of any one link
};

JobScore score(const sim::Plan& plan, const sim::Truth& truth, const nccl_skew::Report& report);

}  // namespace bench
