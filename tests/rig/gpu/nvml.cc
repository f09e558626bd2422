// The NVML calls that NCCL makes. A device's handle is its number plus one. NCCL does without the NVLink queries.
#include "gpu/device.h"
#include "support.h"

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

// What the plugin samples. With RIG_GPU_THROTTLE, which gives NVML's reasons, this process's GPUs are slow and hot.
RIG_API int nvmlDeviceGetClockInfo(std::intptr_t, int, unsigned* mhz) {
  return answer(mhz, rig::setting("RIG_GPU_THROTTLE") != 0 ? 705 : 1980);
}
RIG_API int nvmlDeviceGetTemperature(std::intptr_t, int, unsigned* celsius) {
  return answer(celsius, rig::setting("RIG_GPU_THROTTLE") != 0 ? 91 : 60);
}
RIG_API int nvmlDeviceGetCurrentClocksEventReasons(std::intptr_t, unsigned long long* reasons) {
  return answer(reasons, rig::setting("RIG_GPU_THROTTLE"));
}

// NCCL 2.30 and later call these without checking that they exist.
RIG_API int nvmlDeviceGetPciInfo_v3() { return kNotSupported; }
RIG_API int nvmlDeviceGetPciInfoExt() { return kNotSupported; }
RIG_API int nvmlDeviceGetPcieLinkMaxSpeed(std::intptr_t, unsigned* speed) { return answer(speed, 4); }
RIG_API int nvmlDeviceGetCurrPcieLinkGeneration(std::intptr_t, unsigned* generation) { return answer(generation, 4); }
RIG_API int nvmlDeviceGetCurrPcieLinkWidth(std::intptr_t, unsigned* width) { return answer(width, 16); }
