// Tests one GPU or host against coincidence.
//
// Input: its last jobs, each with the chance that a sound part is at fault in it. Statistic: the chance of as many
// faults as it has had since any one of them. Finding: the fault follows it, unless it has had enough clean jobs since.
#pragma once

#include <span>

#include "rates.h"

namespace nccl_skew::history {

struct Trial {
  bool at_fault = false;
  double chance = 0;
  std::string_view user;
  // The rank that was late, if that user has never run it anywhere else. Else -1.
  std::int64_t unmoved_rank = -1;
};

enum class Conviction {
  kNone,
  kUnsure,  // it may yet be coincidence, or one user's rank
  kSure,
};

// `parts` is how many like it are tested. On probation, one fault is enough.
Conviction try_part(std::span<const Trial> trials, std::size_t parts, bool on_probation);

// How a GPU's slowness has risen, from the first to the second. Nothing if it has not.
std::optional<std::pair<double, double>> find_worsening(std::span<const double> slowness);

}  // namespace nccl_skew::history
