// The ping-pong that brackets a GPU's timer. This one file is both sides of it, for the GPU and for the host.
//
// The host reads its clock, writes a ping, waits for the pong and reads its clock again. The GPU reads its timer
// between seeing the ping and writing the pong. So the stamp lies in the bracket, however uneven the two directions
// are. Neither side waits for the other without a deadline.
//
// A `Side` has: now(), load(word), store(word, value), fence() and relax(spins).
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define NCCL_SKEW_BOTH_SIDES __host__ __device__
#else
#define NCCL_SKEW_BOTH_SIDES
#endif

namespace nccl_skew::cuda::probe {

using Word = std::uint64_t;

inline constexpr const char* kKernelName = "nccl_skew_probe";
inline constexpr Word kRounds = 16;
inline constexpr Word kStop = ~Word{0};
inline constexpr int kRoundBits = 8;

// In host memory that the GPU can reach. Each side writes a cache line of its own.
struct Mailbox {
  alignas(128) Word ping = 0;  // a round from 1, or kStop
  // The stamp's low bits above the round's number: one store, so that no fence lengthens the bracket.
  alignas(128) Word pong = 0;
  Word first_stamp = 0;  // gives the high bits
  Word tick = 0;         // 0 if the timer stood still
  Word ready = 0;
  Word finished = 0;
};

// A slow timer's steps differ a little, and a pause between two readings looks like one long step. So this is the
// longest step that is not half again as long as the shortest.
template <class Side>
NCCL_SKEW_BOTH_SIDES Word measure_tick(Side& gpu) {
  constexpr int kSteps = 8;
  constexpr int kMaxSpins = 1 << 14;
  Word steps[kSteps] = {};
  Word shortest = kStop;
  Word last = gpu.now();
  for (int found = 0, spins = 0; found < kSteps && spins < kMaxSpins; ++spins) {
    const Word now = gpu.now();
    if (now == last) continue;
    steps[found++] = now - last;
    shortest = now - last < shortest ? now - last : shortest;
    last = now;
  }
  Word tick = 0;
  for (const Word step : steps) tick = step > tick && step - shortest < shortest / 2 + 1 ? step : tick;
  return tick;
}

// The GPU's side. It ends after `patience` nanoseconds, or after a count of spins if the timer is broken.
template <class Side>
NCCL_SKEW_BOTH_SIDES void serve(Side& gpu, Mailbox& box, Word patience) {
  constexpr unsigned kMaxSpins = 1U << 18;
  if (gpu.load(box.ping) != kStop) {
    const Word tick = measure_tick(gpu);
    const Word begun = gpu.now();
    gpu.store(box.tick, tick);
    gpu.store(box.first_stamp, begun);
    gpu.fence();
    gpu.store(box.ready, 1);
    Word served = 0;
    for (unsigned spins = 0; tick != 0 && spins < kMaxSpins && served != kRounds; ++spins) {
      const Word ping = gpu.load(box.ping);
      if (ping == kStop) break;
      if (ping != served) {
        gpu.store(box.pong, gpu.now() << kRoundBits | ping);
        served = ping;
      } else if (gpu.now() - begun > patience) {
        break;
      } else {
        gpu.relax(spins);
      }
    }
  }
  gpu.fence();
  gpu.store(box.finished, 1);
}

struct Bracket {
  Word before = 0;
  Word stamp = 0;
  Word after = 0;
};

// The host's side, once the kernel is launched on a fresh mailbox. It waits for the kernel to start until `start_by`,
// and for pongs for `patience`. `take` gets each bracket.
template <class Side, class Take>
void interrogate(Side& host, Mailbox& box, Word start_by, Word patience, Take take) {
  const auto await = [&](Word deadline, auto arrived) {
    for (unsigned spins = 0; !arrived(); ++spins) {
      if (host.load(box.finished) != 0 || host.now() > deadline) return arrived();
      host.relax(spins);
    }
    return true;
  };
  if (await(start_by, [&] { return host.load(box.ready) != 0; })) {
    const Word first = host.load(box.first_stamp);
    const Word deadline = host.now() + patience;
    for (Word round = 1; round <= kRounds; ++round) {
      const Word before = host.now();
      host.store(box.ping, round);
      Word pong = 0;
      if (!await(deadline, [&] { return (pong = host.load(box.pong)) % (1U << kRoundBits) == round; })) break;
      const Word after = host.now();
      take(Bracket{before, first + ((pong - round - (first << kRoundBits)) >> kRoundBits), after});
    }
  }
  host.store(box.ping, kStop);  // a kernel that starts late leaves at once
}

}  // namespace nccl_skew::cuda::probe
