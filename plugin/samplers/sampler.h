// What records beside the profiler's callbacks. Its threads start in `attend` or later, and it is then never destroyed.
#pragma once

#include <atomic>
#include <memory>

#include "nccl_skew/trace/recording.h"

namespace nccl_skew::plugin {

class Threads;

class Sampler {
 public:
  virtual ~Sampler() = default;
  // Once for each GPU, inside NCCL's `init`, where that GPU is the thread's current one.
  virtual void attend(const trace::Gpu& /*gpu*/) {}
  // Likewise for each communicator.
  virtual void join(const trace::Communicator& /*communicator*/) {}
  // The last communicator is closing, or the process is ending: post what is held back.
  virtual void finish(RawTime /*deadline*/) {}
};

// Each gives null when it has nothing to do.
std::unique_ptr<Sampler> make_clock_sampler(trace::Recording& recording, const trace::Process& process);
std::unique_ptr<Sampler> make_activity_sampler(trace::Recording& recording, const trace::Process& process);
std::unique_ptr<Sampler> make_net_sampler(trace::Recording& recording, const trace::Process& process);
std::unique_ptr<Sampler> make_hardware_sampler(trace::Recording& recording, const trace::Process& process);

// `operations` counts those that NCCL has announced.
std::unique_ptr<Sampler> make_host_sampler(trace::Recording& recording, const Threads& threads,
                                           const std::atomic<std::uint64_t>& operations);

}  // namespace nccl_skew::plugin
