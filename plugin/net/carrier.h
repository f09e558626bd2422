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

// What took a thread's latest send or receive. Either may be 0.
struct Post {
  std::uint32_t nic = 0;
  std::uint16_t port = 0;  // of a send on the transport that can rebind
};

// Every table of versions 10 to 12 that the net plugin gives to NCCL is the start of one of these. So the profiler
// finds the meter without a symbol that is not NCCL's.
struct OfferedNetwork {
  static constexpr std::uint64_t kLayout = 2;
  std::array<const void*, abi::net::kEntries> table{};
  std::uint64_t layout = kLayout;
  // Null where no network is wrapped.
  Post (*last_post)() = nullptr;
  void (*rebind)(std::uint16_t port, bool back) = nullptr;
  bool (*read_nic)(std::size_t index, NicReading* reading) = nullptr;
};

// The wrapped one, once the profiler has found it.
inline std::atomic<const OfferedNetwork*> g_network{nullptr};

inline Post last_post() {
  const OfferedNetwork* network = g_network.load(std::memory_order_acquire);
  return network != nullptr ? network->last_post() : Post{};
}

}  // namespace nccl_skew::plugin
