// The emulated GPUs: their identity, timer and memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>

// The rig's CUDA, driver and NVML entry points are found by name.
#define RIG_API extern "C" [[gnu::visibility("default")]]

namespace rig {

inline constexpr int kDevices = 8;
inline constexpr int kMajor = 8;
inline constexpr int kDriverVersion = 13000;

int& current_device();
int attribute(int which);
std::string bus_id(int device);
int device_at(const char* bus_id);
void write_uuid(char* bytes, int device);

// raw clock * (1 + RIG_TIMER_DRIFT_PPM) + RIG_TIMER_EPOCH_S, rounded down to RIG_TIMER_TICK_NS.
std::uint64_t globaltimer(int device);

struct Allocation {
  const char* base = nullptr;
  std::size_t size = 0;
  cudaMemoryType type = cudaMemoryTypeUnregistered;
  int device = -1;
};
Allocation allocation_at(const void* address);

}  // namespace rig
