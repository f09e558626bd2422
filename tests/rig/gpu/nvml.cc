// The NVML calls that NCCL makes. A device's handle is its number plus one. NCCL does without the NVLink queries.
#include "gpu/device.h"

namespace {

constexpr int kNotSupported = 3;

template <class T, class Value>
int answer(T* out, Value value) {
  *out = static_cast<T>(value);
  return 0;
}

}  // namespace

RIG_API int nvmlInit_v2() { return 0; }
RIG_API int nvmlShutdown() { return 0; }
RIG_API const char* nvmlErrorString(int) { return "rig error"; }
RIG_API int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, rig::kDevices); }
RIG_API int nvmlDeviceGetHandleByIndex(unsigned index, std::intptr_t* handle) { return answer(handle, index + 1); }
RIG_API int nvmlDeviceGetHandleByPciBusId(const char* id, std::intptr_t* handle) {
  return answer(handle, rig::device_at(id) + 1);
}
RIG_API int nvmlDeviceGetCudaComputeCapability(std::intptr_t, int* major, int* minor) {
  return answer(major, rig::kMajor) + answer(minor, 0);
}
RIG_API int nvmlDeviceGetP2PStatus(std::intptr_t a, std::intptr_t b, int, int* status) {
  return answer(status, a == b ? 0 : 5);
}

// NCCL 2.30 and later call these without checking that they exist.
RIG_API int nvmlDeviceGetPciInfo_v3() { return kNotSupported; }
RIG_API int nvmlDeviceGetPciInfoExt() { return kNotSupported; }
RIG_API int nvmlDeviceGetPcieLinkMaxSpeed(std::intptr_t, unsigned* speed) { return answer(speed, 4); }
RIG_API int nvmlDeviceGetCurrPcieLinkGeneration(std::intptr_t, unsigned* generation) { return answer(generation, 4); }
RIG_API int nvmlDeviceGetCurrPcieLinkWidth(std::intptr_t, unsigned* width) { return answer(width, 16); }
