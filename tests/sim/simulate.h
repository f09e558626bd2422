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

// The same traces, for a job whose history would not fit in memory. That passes through a temporary file in
// `directory`, of about 80 bytes an operation and 40 a network step. The traces are written on every core.
void simulate_large(const Plan& plan, const std::filesystem::path& directory);

}  // namespace sim
