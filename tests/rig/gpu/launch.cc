#include "gpu/launch.h"

#include <unistd.h>

#include <atomic>
#include <ctime>

#include "gpu/stream.h"
#include "kernel/kernel.h"
#include "support.h"

namespace {

std::atomic<const RigKernelHooks*> g_hooks{nullptr};

long long raw_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

void run_watched(unsigned launch, const char* name, int device, const rig::Work& kernel) {
  const long long start = raw_now();
  kernel();
  if (const RigKernelHooks* hooks = g_hooks) hooks->ran(launch, name, device, start, raw_now());
}

}  // namespace

RIG_API void rig_watch_kernels(const RigKernelHooks* hooks) { g_hooks = hooks; }

void rig::launch_nccl_kernel(cudaStream_t stream, std::vector<char> arguments) {
  cudaStreamCaptureStatus capture{};
  cudaStreamIsCapturing(stream, &capture);
  const RigKernelHooks* hooks = g_hooks;
  const unsigned launch = hooks != nullptr && capture == cudaStreamCaptureStatusNone ? hooks->launching() : 0;
  enqueue(stream, [launch, arguments = std::move(arguments), device = current_device()] {
    // A late GPU: the launch was in time, and the stream is not.
    run_watched(0, "_Z11rig_computePfi", device, [&] {
      if (const double delay = setting("RIG_GPU_DELAY_US", 0, device); delay > 0)
        usleep(static_cast<useconds_t>(delay));
    });
    run_watched(launch, "_Z40ncclDevKernel_AllReduce_Sum_f32_RING_LL", device,
                [&] { run_nccl_kernel(arguments, device); });
  });
}
