// Runs the globaltimer probe inside a job, when NCCL_SKEW_PROBE asks for it.
#pragma once

#include <mutex>

#include "cuda/probe.h"
#include "nccl_skew/trace/recording.h"

namespace nccl_skew::plugin {

// Its thread never ends, so it must never be destroyed.
class Probing {
 public:
  static constexpr Nanos kInterval = kSecond;

  explicit Probing(trace::Recording& recording);

  // In NCCL's `init`, with the GPU's context current.
  void attend(const trace::Gpu& gpu);

 private:
  enum class Mode { kOff, kInit, kPeriodic };
  // Says whether there was a bracket.
  bool record(cuda::Probe& probe, cuda::Probe::Patience patience);
  void run();

  trace::Recording& recording_;
  Mode mode_ = Mode::kOff;
  std::vector<std::string> problems_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<cuda::Probe>> probes_;
};

}  // namespace nccl_skew::plugin
