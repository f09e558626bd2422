// Reduces every kernel of a GPU to one entry for each of NCCL's, which says what ran before it.
#pragma once

#include <map>

#include "cuda/activity/cupti.h"
#include "nccl_skew/compute_log.h"
#include "nccl_skew/trace/activity_records.h"

namespace nccl_skew::plugin {

class KernelDigest {
 public:
  // Kernels of other devices are ignored.
  void name_device(std::uint32_t device, std::uint32_t gpu) { gpus_[device].index = gpu; }

  // CUPTI's buffers come in no order, so a harvest is held until the next one, unless it is the `last`.
  std::vector<trace::KernelActivity> add(cuda::Harvest harvest, bool last);

 private:
  struct Gpu {
    std::uint32_t index = 0;
    cuda::Kernel previous;  // these two since NCCL's last kernel began
    cuda::Kernel longest;
    RawTime busy_until;
    ComputeLog compute;
  };

  std::map<std::uint32_t, Gpu> gpus_;
  std::vector<cuda::Kernel> held_;
  RawTime latest_;
};

}  // namespace nccl_skew::plugin
