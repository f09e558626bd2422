// Where every rank always queues, as when the network is the bottleneck, no trace shows the compute. It would show
// once the network was mended, so it is presumed from how training goes: layers are alike, and a backward pass takes
// twice as long as a forward pass. Only the estimate of lost time uses this. Its bounds and the findings do not.
#pragma once

#include "program.h"

namespace nccl_skew {

// A position's large collective, and the usual work before it where that is seen.
struct Sighting {
  Function function = Function::kUnknown;
  float work = 0;
  float since_previous = 0;  // kernel's finish
  float launch = 0;          // how long after that work's start it is launched
  float since_launch = 0;    // and how long after the previous kernel
  bool mostly_seen = false;  // else only the slowest ranks show it
};

void presume_hidden_work(std::span<const Sighting> sightings, std::span<Program::Position> positions);

}  // namespace nccl_skew
