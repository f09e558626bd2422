// A CPU stand-in for NCCL's kernel, with one thread for each channel. It reads the work that the real host code
// enqueued, exchanges data with the real proxy thread, and writes the profiler's stamps.
#pragma once

#include <vector>

namespace rig {

void run_nccl_kernel(std::vector<char> arguments, int device);

}  // namespace rig
