// Under Nsight Systems, each operation leaves an NVTX mark. `export --merge` lines the two timelines up by them.
#pragma once

#include <atomic>
#include <cstdint>

#include "nccl_skew/vocabulary.h"

namespace nccl_skew::plugin {

inline constinit std::atomic<bool> g_marking{false};

// All that a callback pays outside Nsight.
inline bool marking() { return g_marking.load(std::memory_order_acquire); }

// Call it straight after reading the operation's `enqueued` time, which the mark is taken to follow.
[[gnu::cold]] void mark_operation(std::uint64_t communicator, std::int32_t rank, Function function,
                                  std::uint64_t sequence, std::int32_t peer);

void start_marking();

}  // namespace nccl_skew::plugin
