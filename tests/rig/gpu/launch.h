// The launch of an NCCL kernel, and what a tool may see of it.
#pragma once

#include <vector>

#include "gpu/device.h"

// A stand-in for CUPTI sets these. `launching` runs in the launch call unless a graph is being captured, and its result
// is passed to `ran`. Times are on the raw clock.
struct RigKernelHooks {
  unsigned (*launching)();
  void (*ran)(unsigned launch, const char* name, int device, long long raw_start, long long raw_end);
};
RIG_API void rig_watch_kernels(const RigKernelHooks* hooks);

namespace rig {

void launch_nccl_kernel(cudaStream_t stream, std::vector<char> arguments);

}  // namespace rig
