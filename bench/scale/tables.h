// The benchmarks. Each prints Markdown, and says whether every answer was right and every target met.
#pragma once

#include "scale/jobs.h"

namespace scale {

struct Setup {
  std::filesystem::path cache;  // where the jobs are kept
  Shape shape;
  std::string tool;
  int repeats = 1;  // the run of median time is shown
};

// The job, one of a tenth of its ranks, and that one run ten times as long.
bool print_one_machine(const Setup& setup);

// The job under `mpirun`, with 1, 2 and 4 processes.
bool print_processes(const Setup& setup);

}  // namespace scale
