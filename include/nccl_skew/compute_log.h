// What a GPU's other kernels show of each of NCCL's: when its input was ready, and which earlier one they waited for.
//
// A program makes an NCCL kernel wait for the compute that it launched before it. Compute that is launched afterwards
// may run beside it, or may wait for it, which shows as a pause that the NCCL kernel ends in.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "nccl_skew/time.h"

namespace nccl_skew {

struct KernelInput {
  Nanos age = 0;             // how long before its start the compute before it had ended
  std::uint8_t awaited = 0;  // how many NCCL kernels back the one is that this compute waited for; 0 for none
};

// For one GPU. Kernels come in the order of their launches or of their starts.
class ComputeLog {
 public:
  struct Kernel {
    std::uint64_t launch = 0;  // its place in the order of launches: CUDA's correlation id
    Nanos start = 0;
    Nanos end = 0;
  };

  void add_compute(const Kernel& kernel);
  // Nothing if no compute is known to come before it, or if it was overtaken by a later one.
  std::optional<KernelInput> add_nccl(const Kernel& kernel);

 private:
  std::uint8_t ended_during_pause(Nanos until) const;

  std::deque<Kernel> compute_;   // that no NCCL kernel has followed yet
  std::deque<Nanos> nccl_ends_;  // the latest first
  std::optional<Nanos> busy_until_;
  std::uint64_t last_launch_ = 0;
};

}  // namespace nccl_skew
