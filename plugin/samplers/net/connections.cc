#include "samplers/net/connections.h"

#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>

#include "nccl_skew/file.h"
#include "nccl_skew/number.h"

namespace nccl_skew::plugin {

namespace {

struct End {
  std::string address;
  std::uint32_t port = 0;  // 0 if the descriptor is no connected internet socket
};

End end_of(int descriptor, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, 64> host{};
  std::array<char, 8> port{};
  if (ask(descriptor, address, &size) != 0 || (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV) !=
          0)
    return {};
  return {host.data(), parse_number<std::uint32_t>(port.data()).value_or(0)};
}

}  // namespace

Connections::Connections(trace::Recording& recording) : recording_(recording) {
  constexpr std::uint32_t kUsualFirstPort = 32768;
  const std::string range = read_small_file("/proc/sys/net/ipv4/ip_local_port_range");
  first_chosen_port_ =
      parse_number<std::uint32_t>(range.substr(0, range.find_first_of(" \t"))).value_or(kUsualFirstPort);
  const std::string wanted = environment("NCCL_SKEW_TRAFFIC_CLASS");
  if (const auto value = parse_number<std::uint8_t>(wanted)) {
    traffic_class_ = *value;
  } else if (!wanted.empty()) {
    recording.warn("NCCL_SKEW_TRAFFIC_CLASS=" + wanted.substr(0, 80) +
                   " is not a whole number from 0 to 255; sockets are not marked");
  }
}

// The descriptor is the job's, and may be closed at any moment. Then a call fails, or concerns a newer socket.
bool Connections::visit(int descriptor) {
  constexpr std::uint64_t kLeastData = 64 << 10;
  const End peer = end_of(descriptor, getpeername);
  const End own = peer.port >= std::max(first_chosen_port_, 1U) ? end_of(descriptor, getsockname) : End{};
  tcp_info state{};
  socklen_t size = sizeof state;
  if (own.port < std::max(first_chosen_port_, 1U) || getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &state, &size) != 0)
    return false;
  const auto [level, option] = own.address.find('.') != std::string::npos
                                   ? std::pair<int, int>(IPPROTO_IP, IP_TOS)
                                   : std::pair<int, int>(IPPROTO_IPV6, IPV6_TCLASS);
  if (marks()) setsockopt(descriptor, level, option, &traffic_class_, sizeof traffic_class_);
  if (std::max(state.tcpi_bytes_acked, state.tcpi_bytes_received) < kLeastData || recorded_.size() == kMostRecorded ||
      !recorded_.emplace(own.port, peer.address, peer.port).second)
    return false;
  std::uint32_t traffic_class = 0;
  size = sizeof traffic_class;
  getsockopt(descriptor, level, option, &traffic_class, &size);
  recording_.post(trace::Connection{own.address, own.port, peer.address, peer.port,
                                    state.tcpi_bytes_acked > state.tcpi_bytes_received, traffic_class});
  return true;
}

bool Connections::scan() {
  bool news = false;
  for (const std::string& name : list_directory("/proc/self/fd"))
    news = visit(parse_number<int>(name).value_or(-1)) || news;
  return news;
}

}  // namespace nccl_skew::plugin
