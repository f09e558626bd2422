#include "local_socket.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

namespace nccl_skew::clock {
namespace {

constexpr int kType = SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

std::optional<sockaddr_un> unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return std::nullopt;
  path.copy(address.sun_path, path.size());
  return address;
}

}  // namespace

LocalSocket::LocalSocket(const std::string& path, Return address) : socket_(socket(AF_UNIX, kType, 0)) {
  const bool file = address == Return::kFileBeside;
  const std::string own = file ? path.substr(0, path.rfind('/') + 1) + "nccl-skew." + std::to_string(raw_now().ns) : "";
  const auto from = unix_address(own);
  const auto to = unix_address(path);
  // With the family alone, the kernel makes up an abstract name.
  if (!socket_ || !from || !to ||
      bind(socket_.get(), reinterpret_cast<const sockaddr*>(&*from), file ? sizeof *from : sizeof from->sun_family) !=
          0) {
    socket_ = FileDescriptor();
    return;
  }
  own_path_ = own;
  if (file) chmod(own.c_str(), 0666);  // the daemon may have dropped root; being connected keeps all others out
  connect_to(&*to, sizeof *to);
}

LocalSocket::LocalSocket(std::uint16_t loopback_port) : socket_(socket(AF_INET, kType, 0)) {
  const sockaddr_in to{.sin_family = AF_INET, .sin_port = htons(loopback_port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  connect_to(&to, sizeof to);
}

LocalSocket::~LocalSocket() {
  if (!own_path_.empty()) unlink(own_path_.c_str());
}

void LocalSocket::connect_to(const void* address, socklen_t size) {
  if (socket_ && connect(socket_.get(), static_cast<const sockaddr*>(address), size) != 0) socket_ = FileDescriptor();
}

bool LocalSocket::await(short event, RawTime deadline) const {
  pollfd wanted{socket_.get(), event, 0};
  const Nanos left = deadline - raw_now();
  return socket_ && left > 0 && poll(&wanted, 1, static_cast<int>(left / kMillisecond) + 1) == 1;
}

bool LocalSocket::send(std::string_view bytes, RawTime deadline) {
  return await(POLLOUT, deadline) &&
         ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

std::optional<std::string> LocalSocket::receive(RawTime deadline) {
  constexpr std::size_t kLongest = 1500;
  std::string bytes(kLongest, '\0');
  const ssize_t size = await(POLLIN, deadline) ? recv(socket_.get(), bytes.data(), bytes.size(), 0) : -1;
  if (size < 0) return std::nullopt;
  bytes.resize(static_cast<std::size_t>(size));
  return bytes;
}

}  // namespace nccl_skew::clock
