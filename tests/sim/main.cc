// simulate-job DIR [JOB] writes a small job for the command-line tests. Without JOB, rank 3's GPU is late and node2's
// clock is ahead.
#include <string>

#include "sim/simulate.h"

int main(int argc, char** argv) {
  using enum sim::FaultType;
  using sim::kMs;
  const std::map<std::string, sim::Plan> plans{
      {"", {.steps = 60, .piece = 2 * kMs, .faults = {{kLateGpu, 1 * kMs, {3}}, {kClockOffset, 80 * kMs, {4, 5}}}}},
      {"healthy", {.seed = 2, .steps = 200, .piece = 0.1 * kMs}},
      {"half-speed", {.seed = 3, .steps = 200, .piece = 0.1 * kMs, .link_speed = 0.5}},
      {"hang", {.seed = 4, .absent_rank = 5}},
      {"rotated",
       {.seed = 6,
        .data = 2,
        .gpus_per_host = 1,
        .steps = 200,
        .piece = 200 * kMs,
        .network_events = false,
        .max_size = 96 << 10,
        .faults = {{kLateGpu, 50 * kMs, {1}}}}},
      {"long-late", {.seed = 10, .data = 4, .steps = 1500, .piece = 20 * kMs, .faults = {{kLateGpu, 10 * kMs, {1}}}}},
      {"mixed",
       {.seed = 7,
        .tensor = 2,
        .data = 4,
        .pipeline = 2,
        .gpus_per_host = 4,
        .experts = true,
        .broadcasts = true,
        .ntp = true,
        .daemon = true,
        .faults = {{kLateHost, 1 * kMs, {9}}},
        .mishap = sim::Mishap::kDropped}},
      {"wide",
       {.seed = 9,
        .tensor = 8,
        .data = 64,
        .gpus_per_host = 8,
        .steps = 200,
        .tree = true,
        .network_events = false,
        .faults = {{kLateGpu, 1 * kMs, {100}}}}},
      {"shared-path",
       {.seed = 5, .steps = 60, .faults = {{.type = kSharedPath, .size = 1 * kMs, .links = {{2, 4, 0}, {6, 0, 0}}}}}}};
  const auto plan = plans.find(argc == 3 ? argv[2] : "");
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || plan == plans.end()) return 2;
  sim::simulate(plan->second, argv[1]);
}
