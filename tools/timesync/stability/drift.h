// The slope of a clock's offset, and whether it keeps to a limit.
#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

inline constexpr Nanos kShortestDriftWindow = 60 * kSecond;

// One least-squares slope, with each piece at its own level. Its error is the most that the samples' bounds allow,
// unless `bounded` is false, plus four standard errors of their scatter.
std::optional<Drift> fit_drift(const std::vector<Piece>& pieces, bool bounded = true);

struct DriftVerdict {
  Verdict verdict = Verdict::kNotJudged;
  std::optional<Drift> worst;
};

// A slope over a day hides a bad minute, and a slope over a minute may be all noise. So the windows start at a minute,
// and double until they show the clock to be on one side of the limit.
DriftVerdict judge_drift(const std::vector<Piece>& pieces, double limit_ppb);

}  // namespace nccl_skew::timesync
