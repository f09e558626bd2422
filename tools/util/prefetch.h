// A large job's segment is far larger than the caches. Reading many lines at once, before work that would wait for
// each in turn, hides most of their latency. These are real reads: a processor drops a burst of prefetch instructions.
#pragma once

#include <cstddef>
#include <iterator>

namespace nccl_skew {

inline constexpr std::size_t kCacheLine = 64;

inline void touch(const void* data) { static_cast<void>(*static_cast<const volatile char*>(data)); }

// Does not wait for the line. It is for one or two at each turn of a loop that has other work to do.
inline void hint(const void* data) { __builtin_prefetch(data); }

inline void prefetch_bytes(const void* data, std::size_t size) {
  constexpr std::size_t kMostBytes = 64 << 10;  // more would push out the first
  for (std::size_t offset = 0; offset < size && offset < kMostBytes; offset += kCacheLine)
    touch(static_cast<const char*>(data) + offset);
}

void prefetch(const auto& items) { prefetch_bytes(std::data(items), std::size(items) * sizeof(*std::data(items))); }

}  // namespace nccl_skew
