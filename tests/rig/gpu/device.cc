#include "gpu/device.h"

#include <array>
#include <cstring>
#include <ctime>

#include "gpu/library.h"
#include "support.h"

namespace rig {

constexpr unsigned kFirstBus = 0xe0;

int& current_device() {
  thread_local int device = 0;
  return device;
}

// The runtime and the driver number their attributes alike.
int attribute(int which) {
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor:
      return kMajor;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return 163 << 10;
    case cudaDevAttrMultiProcessorCount:
      return 108;
    default:
      return 0;  // no virtual memory management, GPUDirect RDMA, DMA-BUF or multicast
  }
}

std::string bus_id(int device) { return "0000:e" + std::to_string(device) + ":00.0"; }

int device_at(const char* bus_id) {
  const char* colon = std::strchr(bus_id, ':');
  return colon != nullptr ? static_cast<int>(std::strtoul(colon + 1, nullptr, 16) - kFirstBus) : -1;
}

void write_uuid(char* bytes, int device) {
  std::memset(bytes, 0, 16);
  bytes[0] = static_cast<char>(1 + device);
  const char* host = std::getenv("NCCL_HOSTID");
  const std::size_t hash = std::hash<std::string>()(host != nullptr ? host : "");
  std::memcpy(bytes + 8, &hash, sizeof hash);
}

std::uint64_t globaltimer(int device) {
  struct Timer {
    std::int64_t offset;
    double drift;
    std::uint64_t tick;
  };
  static const auto timers = [] {
    std::array<Timer, kDevices> all{};
    for (int i = 0; i < kDevices; ++i) {
      all[i] = {static_cast<std::int64_t>(setting("RIG_TIMER_EPOCH_S", 0, i)) * 1'000'000'000,
                setting("RIG_TIMER_DRIFT_PPM", 0, i) * 1e-6,
                static_cast<std::uint64_t>(setting("RIG_TIMER_TICK_NS", 32, i))};
    }
    return all;
  }();
  const Timer& timer = timers.at(device);
  timespec raw{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &raw);
  const std::int64_t now = raw.tv_sec * 1'000'000'000 + raw.tv_nsec;
  const auto drifted = static_cast<std::int64_t>(static_cast<double>(now) * timer.drift);
  return static_cast<std::uint64_t>(now + drifted + timer.offset) / timer.tick * timer.tick;
}

}  // namespace rig

using rig::current_device;

namespace {

template <class T, class Value>
cudaError_t answer(T* out, Value value) {
  *out = value;
  return cudaSuccess;
}

// In the layout that libnccl was built with, which differs between CUDA releases.
cudaError_t describe(char* properties, int device) {
  std::memset(properties, 0, FIELD("DeviceProp").size());
  rig::write_uuid(FIELD("DeviceProp.uuid").in<char>(properties), device);
  *FIELD("DeviceProp.major").in<int>(properties) = rig::kMajor;
  *FIELD("DeviceProp.multiProcessorCount").in<int>(properties) = rig::attribute(cudaDevAttrMultiProcessorCount);
  return cudaSuccess;
}

}  // namespace

RIG_API cudaError_t cudaDriverGetVersion(int* version) { return answer(version, rig::kDriverVersion); }
RIG_API cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, rig::kDriverVersion); }
RIG_API cudaError_t cudaGetDeviceCount(int* count) { return answer(count, rig::kDevices); }
RIG_API cudaError_t cudaGetDevice(int* device) { return answer(device, current_device()); }
RIG_API cudaError_t cudaSetDevice(int device) { return answer(&current_device(), device); }
RIG_API cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  return answer(value, rig::attribute(which));
}
RIG_API cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) { return answer(device, rig::device_at(id)); }
RIG_API cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return answer(can, 0); }
RIG_API cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return cudaSuccess; }
RIG_API cudaError_t cudaDeviceReset() { return cudaSuccess; }
RIG_API cudaError_t cudaGetLastError() { return cudaSuccess; }
RIG_API const char* cudaGetErrorString(cudaError_t error) { return error != cudaSuccess ? "rig error" : "no error"; }
RIG_API cudaError_t cudaGetDeviceProperties_v2(char* properties, int device) { return describe(properties, device); }
RIG_API cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return describe(reinterpret_cast<char*>(properties), device);
}
RIG_API cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  std::snprintf(text, static_cast<std::size_t>(size), "%s", rig::bus_id(device).c_str());
  return cudaSuccess;
}
