// One thread that answers the host's pings with the GPU's timer.
#include "cuda/probe/protocol.h"

namespace {

using nccl_skew::cuda::probe::Word;

// Volatile accesses go to the host's memory each time, and keep their order with the reading of the timer.
struct GpuSide {
  __device__ static Word now() {
    Word time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time) : : "memory");
    return time;
  }
  __device__ static Word load(const volatile Word& word) { return word; }
  __device__ static void store(volatile Word& word, Word value) { word = value; }
  __device__ static void fence() { __threadfence_system(); }
  __device__ static void relax(unsigned) {}
};

}  // namespace

extern "C" __global__ void nccl_skew_probe(nccl_skew::cuda::probe::Mailbox* box, Word patience) {
  GpuSide gpu;
  nccl_skew::cuda::probe::serve(gpu, *box, patience);
}
