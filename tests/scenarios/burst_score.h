// Faults for a job that is stamped in bursts, and how soon the collector names one.
#pragma once

#include "collect/playback.h"
#include "overlap_score.h"
#include "sim/draw_shapes.h"

namespace nccl_skew::scenario {

// From `onset` on, a rank's host stalls once in every `period`, for this share of it.
inline sim::Fault recurring_stall(const sim::Plan& plan, int rank, double onset, double period, double share) {
  const double step = sim::step_of_fast_server(plan);
  const int every = std::max(static_cast<int>(period / step), 1);
  return {.type = sim::FaultType::kLoaderStall,
          .size = share * every * step,
          .ranks = {rank},
          .first_step = static_cast<int>(onset / step),
          .every = every};
}

struct LiveScore {
  std::optional<double> named_after;  // the fault's first occurrence
  bool accused_an_innocent = false;
};

inline LiveScore follow_live(const sim::Plan& plan, const std::filesystem::path& traces, const sim::Truth& truth) {
  live::Playback playback;
  playback.add_traces(traces);
  LiveScore score;
  playback.play([&](const collect::Overview& overview) {
    if (overview.jobs.empty()) return;
    for (const Finding& finding : overview.jobs.front()->window.findings) {
      score.accused_an_innocent = score.accused_an_innocent || accuses_an_innocent(finding, plan);
      if (!score.named_after && !plan.faults.empty() && names(finding, plan.faults.front()))
        score.named_after = as_real(playback.now()) - truth.history.step_starts[plan.faults.front().first_step];
    }
  });
  return score;
}

}  // namespace nccl_skew::scenario
