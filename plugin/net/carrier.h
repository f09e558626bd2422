// What the net plugin tells the profiler. The two may be different libraries, each with its own C++ runtime, so only
// plain data and functions cross between them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "abi/net.h"
#include "nccl_skew/time.h"

namespace nccl_skew::plugin {

struct NicReading {
  struct Traffic {
    std::uint64_t messages;
    std::uint64_t bytes;
    Nanos total_ns;
    Nanos longest_ns;  // since the last reading; the others are totals
  };
  std::uint32_t id;
  int speed_mbps;
  std::array<char, 128> name;
  std::array<char, 32> pci;
  std::array<char, 64> network;
  std::array<Traffic, 2> traffic;  // received, sent
};

// Every table of versions 10 to 12 that the net plugin gives to NCCL is the start of one of these. So the profiler
// finds the meter without a symbol that is not NCCL's.
struct OfferedNetwork {
  static constexpr std::uint64_t kLayout = 1;
  std::array<const void*, abi::net::kEntries> table{};
  std::uint64_t layout = kLayout;
  // Null where no network is wrapped.
  std::uint32_t (*nic_of_last_post)() = nullptr;
  bool (*read_nic)(std::size_t index, NicReading* reading) = nullptr;
};

inline std::atomic<std::uint32_t (*)()> g_nic_of_last_post{nullptr};

// The id of the NIC that took this thread's latest send or receive, or 0.
inline std::uint32_t nic_of_last_post() {
  const auto ask = g_nic_of_last_post.load(std::memory_order_relaxed);
  return ask != nullptr ? ask() : 0;
}

}  // namespace nccl_skew::plugin
