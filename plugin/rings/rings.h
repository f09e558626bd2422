// The rings in which a communicator's kernels leave their stamps.
//
// A kernel counts its works on each channel, and writes work N's stamps and count into slot N mod 64. NCCL's host
// keeps a count of its own, and polls the slot that it expects. The counts part at a Broadcast from 2.29, and before
// 2.31 at a send to self, an empty part of a message, or graph replays among eager calls. From then on NCCL hands out
// other operations' stamps. Where it polls a slot that is never written, destroying the communicator hangs or crashes.
//
// The profiler interface has no way to mend that. But the `context` that `init` gets is the address of a member of
// NCCL's communicator, and the addresses that it polls come soon after. Diverting them to rings that are always ready
// is the only write to NCCL's memory. Kernels have their own copy of the addresses, and never read the rings.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "nccl_skew/time.h"

namespace nccl_skew::plugin {

inline constexpr std::size_t kRingChannels = 64;
inline constexpr std::size_t kRingSlots = 64;

struct RingSlot {
  std::uint64_t count;  // written after the stamp, and so read before it
  GpuTime stamp;
};
using Ring = std::array<RingSlot, kRingSlots>;

class Rings {
 public:
  // For `init`, when the rings are not made yet: whether the context is in a communicator of the known layout, in a
  // process that may read its own memory through the kernel.
  static bool expected_at(void* const* context);
  // Nothing unless the addresses are there, and lead to what looks like rings.
  static std::optional<Rings> at(void** context);

  // NCCL's polls then end at once, and give placeholders: their slot's number plus one.
  void divert() const;
  static bool is_placeholder(GpuTime stamp) { return stamp.ns > 0 && stamp.ns <= Nanos{kRingSlots}; }

  // The first channels' rings. NCCL frees them before it tells a profiler, so the kernel copies them, and this fails
  // where a load would fault.
  bool read(std::span<Ring> starts, std::span<Ring> stops) const;

 private:
  void** addresses_ = nullptr;  // of starts, stops and in 2.31 phases
  bool has_phases_ = false;
  void* starts_ = nullptr;
  void* stops_ = nullptr;
};

}  // namespace nccl_skew::plugin
