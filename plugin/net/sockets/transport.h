// With NCCL_SKEW_REBIND=1, a socket transport in place of NCCL's own, whose flows can be moved while the job runs.
#pragma once

#include <cstdint>
#include <string_view>

namespace nccl_skew::plugin::sockets {

// Decides whether it is offered: never in place of the site's plugin, or of RDMA.
void prepare(bool has_site_plugin);
// NCCL's table for that symbol, or null.
const void* table_for(std::string_view symbol);

// That of the thread's latest post, if it was a send. Else 0.
std::uint16_t port_of_last_post();
// Moves the flow from that port to a new one, or back to it. It happens between two of its next messages.
void rebind(std::uint16_t port, bool back);

}  // namespace nccl_skew::plugin::sockets
