// The driver calls that the globaltimer probe makes. Its kernel is the real protocol, run on a stream's thread.
//
// RIG_PROBE_START_US delays each start, as a full GPU does. RIG_PROBE_NO_MAPPING refuses host memory, as confidential
// computing does. RIG_PROBE_RESET_AFTER resets the context after that many launches. RIG_PROBE_LOG=1 prints each
// launch.
#include "gpu/probe.h"

#include <unistd.h>

#include <cstring>

#include "cuda/probe/host_side.h"
#include "gpu/device.h"
#include "gpu/stream.h"
#include "support.h"

namespace {

namespace probe = nccl_skew::cuda::probe;

struct GpuSide : probe::HostSide {
  int device;
  probe::Word now() const { return rig::globaltimer(device); }
};

char g_probe_function;
std::atomic<int> g_launches{0};
std::array<std::atomic<bool>, rig::kDevices> g_outstanding{};
thread_local CUstreamCaptureMode t_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void require_relaxed_mode() {
  if (t_capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
    rig::die("this call would spoil another thread's graph capture");
}

bool context_was_reset() { return g_launches >= rig::setting("RIG_PROBE_RESET_AFTER", 1e18); }

}  // namespace

bool rig::is_probe(CUfunction function) { return function == reinterpret_cast<CUfunction>(&g_probe_function); }

CUresult rig::launch_probe(CUstream stream, void** arguments) {
  require_relaxed_mode();
  const int device = current_device();
  if (stream == nullptr) die("the probe is on the null stream");
  if (context_was_reset()) die("the probe uses a stream of a context that is gone");
  if (g_outstanding.at(device).exchange(true)) die("two probes are outstanding");
  ++g_launches;
  if (setting("RIG_PROBE_LOG") != 0) std::fprintf(stderr, "rig: probe launched on GPU %d\n", device);
  enqueue(stream, [device, box = *static_cast<probe::Mailbox**>(arguments[0]),
                   patience = *static_cast<probe::Word*>(arguments[1])] {
    usleep(static_cast<useconds_t>(setting("RIG_PROBE_START_US")));
    g_outstanding.at(device) = false;
    GpuSide gpu{{}, device};
    probe::serve(gpu, *box, patience);
  });
  return CUDA_SUCCESS;
}

RIG_API CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, t_capture_mode);
  return CUDA_SUCCESS;
}

RIG_API CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::uint32_t kFatBinary = 0xba55ed50;
  require_relaxed_mode();
  *module = static_cast<CUmodule>(const_cast<void*>(image));
  return std::memcmp(image, &kFatBinary, sizeof kFatBinary) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

RIG_API CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  *function = reinterpret_cast<CUfunction>(&g_probe_function);
  return std::strcmp(name, probe::kKernelName) == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

RIG_API CUresult cuMemHostRegister(void*, size_t, unsigned) {
  require_relaxed_mode();
  return rig::setting("RIG_PROBE_NO_MAPPING") != 0 ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

RIG_API CUresult cuMemHostGetDevicePointer(CUdeviceptr* on_device, void* on_host, unsigned) {
  *on_device = reinterpret_cast<CUdeviceptr>(on_host);
  return CUDA_SUCCESS;
}

RIG_API CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  if (flags != CU_STREAM_NON_BLOCKING) rig::die("this stream would wait for the null stream");
  return static_cast<CUresult>(cudaStreamCreateWithFlags(stream, flags));
}

RIG_API CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  *id = reinterpret_cast<std::uintptr_t>(context) + (context_was_reset() ? rig::kDevices : 0);
  return CUDA_SUCCESS;
}
