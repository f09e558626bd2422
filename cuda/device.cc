#include "cuda/device.h"

#include <array>

namespace nccl_skew::cuda {

std::optional<trace::Gpu> describe_gpu(const Driver& driver, int device) {
  std::array<unsigned char, 16> uuid{};
  // The second version tells MIG instances apart.
  if (!driver.call("cuDeviceGetUuid_v2", uuid.data(), device) && !driver.call("cuDeviceGetUuid", uuid.data(), device)) {
    return std::nullopt;
  }
  trace::Gpu gpu;
  gpu.uuid = "GPU";
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) gpu.uuid += '-';
    for (const int shift : {4, 0}) gpu.uuid += "0123456789abcdef"[uuid[i] >> shift & 15];
  }
  char address[32] = {};
  if (driver.call("cuDeviceGetPCIBusId", &address[0], int{sizeof address - 1}, device)) gpu.pci = address;

  constexpr int kComputeCapabilityMajor = 75;
  constexpr int kHopper = 9;
  int major = 0;
  if (driver.call("cuDeviceGetAttribute", &major, kComputeCapabilityMajor, device) && major >= kHopper)
    gpu.tick_ns = 32;
  return gpu;
}

std::optional<trace::Gpu> current_gpu() {
  const Driver driver(Driver::Load::kIfPresent);
  int device = 0;
  return driver.call("cuCtxGetDevice", &device) ? describe_gpu(driver, device) : std::nullopt;
}

}  // namespace nccl_skew::cuda
