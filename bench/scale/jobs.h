// The simulated jobs that the analysis is timed on.
#pragma once

#include <filesystem>
#include <string>

#include "sim/plan.h"

namespace scale {

// Hosts of 8 GPUs, each a tensor group, with trees between them. One GPU is late, and one host's clock is ahead.
struct Shape {
  int ranks = 0;
  int collectives = 0;  // of each rank
  bool network = true;

  std::string name() const;
  double rank_collectives() const { return static_cast<double>(ranks) * collectives; }
  // Throws std::invalid_argument if no job has this shape.
  sim::Plan plan() const;
};

// Writes the traces into `folder`, which must be new or empty, and then the empty file `folder`.done.
void make_job(const Shape& shape, const std::filesystem::path& folder);

// The job's folder within `cache`. It is made unless it is there and whole.
std::filesystem::path kept_job(const Shape& shape, const std::filesystem::path& cache);

// Whether this JSON report covers every collective, and has the two faults and no other finding.
bool found_planted_faults(const Shape& shape, const std::string& report);

}  // namespace scale
