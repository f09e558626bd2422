// Brackets a GPU's timer between two readings of the host's raw clock, with a kernel of one thread.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cuda/driver.h"
#include "cuda/probe/protocol.h"
#include "nccl_skew/trace/records.h"

namespace nccl_skew::cuda {

// Nothing that it takes from CUDA is ever given back: freeing may synchronise the device, and crashes at exit.
// One thread may use it at a time.
class Probe {
 public:
  struct Patience {
    Nanos for_start;   // a full GPU delays the kernel
    Nanos for_rounds;  // also the longest that the kernel runs
  };
  static constexpr Patience kWhileIdle{200 * kMillisecond, 50 * kMillisecond};
  static constexpr Patience kWhileBusy{2 * kMillisecond, 2 * kMillisecond};

  // Loads the kernel into this thread's context, and allocates. Both may synchronise the device, so this belongs where
  // NCCL does the same: in the making of a communicator.
  Probe(const Driver& driver, std::uint32_t gpu);

  // One launch. Of its brackets it gives the tightest from below and from above. None when the kernel was late, or
  // the last one has yet to end. It never synchronises, and leaves the thread's context and capture mode as they were.
  std::vector<trace::TimerSample> run(Patience patience);

  // Why it has stopped for good. Empty while it works.
  const std::string& problem() const { return problem_; }

 private:
  void load();
  bool launch(Nanos patience);

  Driver driver_;
  std::uint32_t gpu_;
  int pid_;
  void* context_ = nullptr;
  unsigned long long context_id_ = 0;
  void* function_ = nullptr;
  void* stream_ = nullptr;
  probe::Mailbox* box_ = nullptr;
  std::uint64_t box_on_gpu_ = 0;
  bool launched_ = false;
  std::string problem_;
};

struct IdleGpu {
  trace::Gpu gpu;
  std::unique_ptr<Probe> probe;
};

// For a process that is not the job: every GPU, each in its primary context. Contexts take turns on a GPU, so this
// pauses a job that runs there. Empty, with `why_none`, when CUDA has no GPU.
std::vector<IdleGpu> open_idle_gpus(std::string& why_none);

}  // namespace nccl_skew::cuda
