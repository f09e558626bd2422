// simulate-job DIR writes a small job for the command-line tests: rank 3's GPU is late, and node2's clock is ahead.
#include "sim/simulate.h"

int main(int argc, char** argv) {
  using enum sim::FaultType;
  if (argc != 2) return 2;
  sim::simulate({.steps = 60,
                 .piece = 2 * sim::kMs,
                 .faults = {{kLateGpu, 1 * sim::kMs, {3}}, {kClockOffset, 80 * sim::kMs, {4, 5}}}},
                argv[1]);
}
