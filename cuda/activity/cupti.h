// Kernel activity from CUPTI, which is opened at run time. A process has one CUPTI, so these are not a class.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew::cuda {

struct Kernel {
  const std::string* name = nullptr;  // demangled, and never freed
  bool nccl = false;
  std::uint32_t device = 0;
  RawTime launched;  // of NCCL's kernels outside graphs
  RawTime start;
  RawTime end;
  std::uint32_t correlation = 0;  // counts the launches
};

struct Harvest {
  std::vector<Kernel> kernels;  // in no order
  std::uint64_t dropped = 0;
  std::uint64_t launches = 0;  // of NCCL's kernels
};

// Says why it could not, and has then changed nothing. Empty on success.
std::string start_cupti();

// The rest is only for after that.
// CUPTI's number for the GPU of this thread's context.
std::optional<std::uint32_t> cupti_device();
// What has come since the last call. It waits for no kernel. `everything` includes buffers that are still in use.
Harvest harvest_kernels(bool everything);
// Lets go of CUPTI, and leaves its activity settings to whoever has taken them.
void leave_cupti();

}  // namespace nccl_skew::cuda
