// The network interfaces that NCCL's own socket transport would take.
#pragma once

#include <string>
#include <vector>

#include "net/sockets/stream.h"

namespace nccl_skew::plugin::sockets {

struct Interface {
  std::string name;
  Endpoint address{};
  std::string pci_path;  // empty if it has none
  int speed_mbps = 0;
};

// As NCCL_SOCKET_IFNAME spells it: a comma list of prefixes, after ^ to leave them out and after = for whole names.
bool is_listed(std::string_view name, std::string_view list);

std::vector<Interface> find_interfaces();

}  // namespace nccl_skew::plugin::sockets
