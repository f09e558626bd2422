// NCCL's net plugin interface, v10 to v12, as far as the plugin uses it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "abi/profiler.h"

namespace nccl_skew::abi::net {

// A plugin is a table of pointers in this order. Version 10 ends before kFinalize.
enum Entry : std::size_t {
  kName,
  kInit,
  kDevices,
  kProperties,
  kListen,
  kConnect,
  kAccept,
  kRegister,
  kDeregister = 9,
  kSend,
  kReceive,
  kTest = 13,
  kCloseSend,
  kCloseReceive,
  kCloseListen,
  kFinalize = 20,
  kEntries = 22,
};
constexpr std::size_t entries_of(int version) { return version == 10 ? kFinalize : kEntries; }

inline constexpr Result kSystemError = 2;
inline constexpr Result kInvalidUsage = 5;
inline constexpr Result kRemoteError = 6;
inline constexpr std::size_t kAddressBytes = 128;

// A device's properties in full. Version 10 ends before `most_requests`, and 11 after it.
template <int kVersion>
struct DeviceProperties {
  const char* name = nullptr;
  const char* pci_path = nullptr;
  std::uint64_t guid = 0;
  std::array<int, 3> memory_support{1, 0, 0};  // the host's only
  int speed_mbps = 0;
  int port = 0;
  float latency_us = 0;
  int most_connections = 1 << 16;
  int most_grouped_receives = 1;
  std::array<int, 2> offload{};
  std::array<int, kVersion >= 12 ? 9 : 5> merged{};  // a count, and the devices
  std::size_t most_message_bytes = std::size_t{1} << 30;
  std::size_t most_collective_bytes = std::size_t{1} << 30;
  int most_requests = 1;
  std::array<std::int16_t, 2> rail_and_plane{-1, -1};
};

// The start of a device's properties, which is the same in every version, and room for the rest.
struct Properties {
  const char* name;
  const char* pci_path;
  std::uint64_t guid;
  std::array<int, 3> memory_support;
  int speed_mbps;
  std::array<char, 512> rest;
};

using InitV10 = Result(void* logger, void* profile);
using InitV11 = Result(void** context, std::uint64_t communicator, void* config, void* logger, void* profile);
using Devices = Result(int* count);
using Describe = Result(int device, Properties* properties);
using ListenV10 = Result(int device, void* address, void** listener);
using ListenV11 = Result(void* context, int device, void* address, void** listener);
using ConnectV10 = Result(int device, void* config, void* address, void** connection, void* offload);
using ConnectV11 = Result(void* context, int device, void* address, void** connection, void* offload);
using Accept = Result(void* listener, void** connection, void* offload);
using Send = Result(void* connection, void* data, std::size_t size, int tag, void* memory, void* step, void** request);
using Receive = Result(void* connection, int count, void** data, std::size_t* sizes, int* tags, void** memory,
                       void** steps, void** request);
using Test = Result(void* request, int* done, int* sizes);
using Close = Result(void* object);  // also finalize

}  // namespace nccl_skew::abi::net
