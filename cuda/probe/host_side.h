// How a CPU takes part in the probe's protocol.
#pragma once

#include <sched.h>

#include <atomic>

#include "cuda/probe/protocol.h"
#include "nccl_skew/time.h"

namespace nccl_skew::cuda::probe {

struct HostSide {
  static Word now() { return static_cast<Word>(raw_now().ns); }
  static Word load(Word& word) { return std::atomic_ref(word).load(); }
  static void store(Word& word, Word value) { std::atomic_ref(word).store(value); }
  static void fence() {}  // loads and stores are sequentially consistent already
  // A GPU answers within a few hundred spins. Beyond that, the job's own threads come first.
  static void relax(unsigned spins) {
    if (spins > 256) sched_yield();
  }
};

}  // namespace nccl_skew::cuda::probe
