#pragma once

#include <string>

namespace nccl_skew::plugin {

// The first, or nothing.
std::string active_rdma_device();

// NCCL tells no plugin which network it chose. But every RDMA transport keeps its devices open.
bool holds_an_rdma_device();

// What to say when the host has an active RDMA port and this process's NCCL is on sockets. Empty otherwise.
// To be asked once NCCL has initialised its network.
std::string unused_rdma_warning();

}  // namespace nccl_skew::plugin
