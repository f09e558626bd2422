// Gives each CUDA stream of the process a small number, with no lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace nccl_skew::plugin {

class StreamNumbers {
 public:
  static constexpr int kBits = 12;

  // From 1, in kBits bits. 0 once there are too many streams.
  std::uint32_t of(const void* stream) {
    constexpr std::size_t kMostTried = 16;
    const std::uintptr_t key = reinterpret_cast<std::uintptr_t>(stream) + 1;  // the default stream is null
    const std::size_t first = key * 0x9e3779b97f4a7c15 >> (64 - kBits + 1);
    for (std::size_t place = first; place < first + kMostTried; ++place) {
      std::uintptr_t held = keys_[place].load(std::memory_order_relaxed);
      if (held == key || (held == 0 && (keys_[place].compare_exchange_strong(held, key) || held == key)))
        return static_cast<std::uint32_t>(place + 1);
    }
    return 0;
  }

 private:
  std::array<std::atomic<std::uintptr_t>, (1 << kBits) - 1> keys_{};
};

}  // namespace nccl_skew::plugin
