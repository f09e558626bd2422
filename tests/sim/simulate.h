// A seeded job with known truth, written as real traces. It shares no logic with the analysis.
#pragma once

#include <filesystem>

#include "sim/clocks.h"
#include "sim/history.h"

namespace sim {

struct Truth {
  History history;
  Clocks clocks;

  double end() const { return history.step_starts.back(); }
};

// Writes one trace for each rank into `directory`.
Truth simulate(const Plan& plan, const std::filesystem::path& directory);

}  // namespace sim
