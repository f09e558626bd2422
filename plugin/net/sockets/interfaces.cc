#include "net/sockets/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>

#include "nccl_skew/number.h"

namespace nccl_skew::plugin::sockets {

namespace {

Interface describe(const ifaddrs& entry) {
  constexpr int kUsualSpeed = 10'000;
  Interface interface { entry.ifa_name };
  std::memcpy(&interface.address, entry.ifa_addr,
              entry.ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  const std::string folder = "/sys/class/net/" + interface.name;
  std::error_code none;
  interface.pci_path = std::filesystem::canonical(folder + "/device", none);
  interface.speed_mbps = parse_number<int>(read_small_file(folder + "/speed")).value_or(0);
  if (interface.speed_mbps <= 0) interface.speed_mbps = kUsualSpeed;
  return interface;
}

// All have the family of the first. A link-local address means nothing to a host beyond a router.
std::vector<Interface> those_listed(const ifaddrs* entry, std::string_view list) {
  const std::string chosen = environment("NCCL_SOCKET_FAMILY");
  int family = chosen == "AF_INET" ? AF_INET : chosen == "AF_INET6" ? AF_INET6 : AF_UNSPEC;
  std::vector<Interface> found;
  for (; entry != nullptr; entry = entry->ifa_next) {
    const int own = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if ((own != AF_INET && own != AF_INET6) || (family != AF_UNSPEC && own != family) ||
        (entry->ifa_flags & IFF_RUNNING) == 0 || !is_listed(entry->ifa_name, list) ||
        std::ranges::count(found, entry->ifa_name, &Interface::name) > 0)
      continue;
    Interface interface = describe(*entry);
    if (own == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&interface.address.v6.sin6_addr)) continue;
    found.push_back(std::move(interface));
    family = own;
  }
  return found;
}

}  // namespace

bool is_listed(std::string_view name, std::string_view list) {
  const auto take = [&](char mark) { return list.starts_with(mark) && (list.remove_prefix(1), true); };
  const bool excludes = take('^');
  const bool whole = take('=');
  for (; !list.empty(); take(',')) {
    const std::string_view item = list.substr(0, list.find(','));
    if (!item.empty() && (whole ? name == item : name.starts_with(item))) return !excludes;
    list.remove_prefix(item.size());
  }
  return excludes;
}

std::vector<Interface> find_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  if (const std::string list = environment("NCCL_SOCKET_IFNAME"); !list.empty()) return those_listed(first, list);
  for (const char* list : {"ib", "^docker,lo,virbr", "docker", "lo"}) {
    if (std::vector<Interface> found = those_listed(first, list); !found.empty()) return found;
  }
  return {};
}

}  // namespace nccl_skew::plugin::sockets
