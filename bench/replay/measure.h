// What one plugin costs under one load. Each measurement has a process and an empty working folder of its own.
#pragma once

#include <array>
#include <string>

#include "replay/replay.h"

namespace nccl_skew::bench {

struct Load {
  Shape shape;
  int gpus = 1;                 // each has a communicator, a launching thread and a proxy thread
  int rate = 20'000;            // collectives a second, over all GPUs
  const char* level = nullptr;  // NCCL_SKEW_LEVEL
};

// Times are CPU nanoseconds. All but the last two are for one collective.
struct Cost {
  std::array<char, 32> name{};
  double callbacks = 0;
  double empty_ns = 0;
  double above_empty_ns = 0;
  double background_ns = 0;
  double bytes = 0;
  double recorded = 0;  // whole operations in our traces, and lines in other files
  double steps = 0;     // in our traces
  double seconds = 0;
  double peak_mib = 0;  // above the process's before the plugin was loaded
};

Cost measure(const std::string& plugin, const Load& load, double seconds);

// Prints resident memory as collectives and communicators go by, and then what the plugin does when idle.
void soak(const std::string& plugin, std::uint64_t collectives, std::uint64_t communicators, int rate);

}  // namespace nccl_skew::bench
