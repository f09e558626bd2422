// NVML, opened at run time. NCCL has mostly loaded it already.
#pragma once

#include <optional>

#include "nccl_skew/trace/records.h"

namespace nccl_skew::plugin {

class Nvml {
 public:
  Nvml();

  // Nothing if NVML is absent, or tells nothing of this GPU. One thread may call it.
  std::optional<trace::GpuState> sample(const trace::Gpu& gpu);

 private:
  // The result of NVML's function of this name, of which 0 is success.
  template <class... Arguments>
  int call(const char* name, Arguments... arguments);

  void* library_;
  std::optional<bool> started_;
  std::vector<std::pair<const char*, void*>> functions_;
};

}  // namespace nccl_skew::plugin
