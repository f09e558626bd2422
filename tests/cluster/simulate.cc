// simulate-cluster-job DIR NUMBER USER SLOW_RANK SLOWNESS HOST... writes one DDP job, on two GPUs of each of those
// hosts. Jobs are an hour apart, from 2026-11-16 08:00 UTC.
#include "sim/simulate.h"

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv, argv + argc);
  if (argc < 7) return 2;
  sim::Plan plan{.seed = std::stoull(words[2]),
                 .shape = sim::Shape::kDdp,
                 .data = 2 * (argc - 6),
                 .steps = 40,
                 .piece = 4 * sim::kMs,
                 .user = words[3],
                 .start = (std::stod(words[2]) - 60 * 24) * 3600 * sim::kSec};
  for (std::size_t i = 6; i < words.size(); ++i) plan.placement.push_back(std::stoi(words[i]));
  if (const int rank = std::stoi(words[4]); rank >= 0)
    plan.faults = {{sim::FaultType::kSlowGpu, std::stod(words[5]), {rank}}};
  sim::simulate(plan, words[1]);
}
