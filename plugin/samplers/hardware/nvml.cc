#include "samplers/hardware/nvml.h"

#include <dlfcn.h>

#include <algorithm>

namespace nccl_skew::plugin {

Nvml::Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
  if (library_ == nullptr) return;
  // Looked up now, since the loader's lock is best not taken while the job may fork.
  for (const char* name : {"nvmlInit_v2", "nvmlDeviceGetHandleByPciBusId_v2", "nvmlDeviceGetHandleByPciBusId",
                           "nvmlDeviceGetClockInfo", "nvmlDeviceGetTemperature",
                           "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"}) {
    if (void* function = dlsym(library_, name)) functions_.emplace_back(name, function);
  }
}

template <class... Arguments>
int Nvml::call(const char* name, Arguments... arguments) {
  const auto found = std::find_if(functions_.begin(), functions_.end(),
                                  [&](const auto& f) { return std::string_view(f.first) == name; });
  return found == functions_.end() ? -1 : reinterpret_cast<int (*)(Arguments...)>(found->second)(arguments...);
}

std::optional<trace::GpuState> Nvml::sample(const trace::Gpu& gpu) {
  constexpr int kSmClock = 1;
  constexpr int kMemoryClock = 2;
  constexpr int kDieSensor = 0;
  if (!started_) started_ = call("nvmlInit_v2") == 0;
  void* device = nullptr;
  if (!*started_ || (call("nvmlDeviceGetHandleByPciBusId_v2", gpu.pci.c_str(), &device) != 0 &&
                     call("nvmlDeviceGetHandleByPciBusId", gpu.pci.c_str(), &device) != 0))
    return std::nullopt;
  const auto reading = [&](const char* name, int which) {
    unsigned value = 0;
    return call(name, device, which, &value) == 0 ? value : 0;
  };
  unsigned long long reasons = 0;
  const bool told = call("nvmlDeviceGetCurrentClocksEventReasons", device, &reasons) == 0 ||
                    call("nvmlDeviceGetCurrentClocksThrottleReasons", device, &reasons) == 0;
  const trace::GpuState state{raw_now(),
                              gpu.index,
                              reading("nvmlDeviceGetClockInfo", kSmClock),
                              reading("nvmlDeviceGetClockInfo", kMemoryClock),
                              reading("nvmlDeviceGetTemperature", kDieSensor),
                              told ? reasons : 0};
  return told || state.sm_mhz > 0 ? std::optional(state) : std::nullopt;
}

}  // namespace nccl_skew::plugin
