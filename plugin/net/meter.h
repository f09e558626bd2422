// Times every message from its post to its completion, and adds them up by NIC.
//
// Connections and requests stay the site plugin's own pointers, and are only looked up here. So a full table costs a
// stamp, and can never cost a message.
#pragma once

#include "net/carrier.h"

namespace nccl_skew::plugin::meter {

using NicNumber = std::uint8_t;  // 0 is unknown
inline constexpr std::size_t kMaxNics = 64;

// These take a lock.
NicNumber add_nic(const abi::net::Properties& properties, const char* network);
void attach(const void* connection, NicNumber nic);
void detach(const void* connection);
bool read_nic(std::size_t index, NicReading* reading);

// These take none, and allocate only on a thread's first post.
NicNumber nic_of(const void* connection);
void sent(const void* connection, const void* request, std::size_t bytes);
void awaited(const void* connection, const void* request, int buffers);
void completed(const void* request, const int* sizes);
std::uint32_t nic_of_last_post();

}  // namespace nccl_skew::plugin::meter
