// simulate-view-job DIR RANKS STEPS [healthy] writes a job with every cause: a late GPU, a jittery link, a wrong clock.
#include "sim/simulate.h"

#include <cstdlib>

int main(int argc, char** argv) {
  using enum sim::FaultType;
  if (argc < 4) return 2;
  const auto number = [&](int position) { return static_cast<int>(std::strtol(argv[position], nullptr, 10)); };
  const int ranks = number(2);
  const int steps = number(3);
  sim::Plan plan{.tensor = 4, .data = ranks / 4, .gpus_per_host = 4, .steps = steps, .piece = 2 * sim::kMs};
  // A ring's messages grow with the square of its size.
  if (ranks > 256) {
    plan.tree = true;
    plan.nccl_version = 23100;
  }
  if (argc == 4) {
    plan.faults = {{.type = kLateGpu, .size = 1.5 * sim::kMs, .ranks = {5}, .first_step = steps / 3},
                   {.type = kJitteryLink, .size = 0.5 * sim::kMs, .links = {{0, 4, 0}}},
                   {.type = kClockOffset, .size = 20 * sim::kMs, .ranks = plan.ranks_on(3)}};
  }
  sim::simulate(plan, argv[1]);
}
