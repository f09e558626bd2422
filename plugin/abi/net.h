// NCCL's net plugin interface, v10 to v12, as far as the wrapper looks into it.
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
  kSend = 10,
  kReceive,
  kTest = 13,
  kCloseSend,
  kCloseReceive,
  kCloseListen,
  kFinalize = 20,
  kEntries = 22,
};
constexpr std::size_t entries_of(int version) { return version == 10 ? kFinalize : kEntries; }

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
