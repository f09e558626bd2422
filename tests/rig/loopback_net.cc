// A net plugin over loopback TCP that stands in for a site's own, and can delay chosen links.
// With RIG_NET_DELAY_US set, each message from this process to rank RIG_NET_DELAY_TO (or to any) is held that long.
// After RIG_NET_DEAD_AFTER of them, the rest are held for ever. RIG_NET_NIC names its device.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <deque>
#include <utility>

#include "support.h"

namespace {

using Clock = std::chrono::steady_clock;
constexpr int kSystemError = 2;

struct Address {
  sockaddr_in socket;
  int rank;
};

struct Connection;
struct Request {
  Connection* connection;
  char* data;
  std::uint64_t size;
  Clock::time_point due;
  std::uint64_t moved = 0;  // with the 8 bytes of size that go first
  bool done = false;
};

struct Connection {
  int fd;
  bool sends = false;
  std::chrono::microseconds delay{0};
  double dead_after = -1;
  std::deque<Request*> pending;
};

// NCCL reads only as much as its version has. Version 11 adds `max_requests`, and 12 the rest.
template <int kVersion>
struct Properties {
  const char* name = "loop0";
  const char* pci_path = nullptr;
  std::uint64_t guid = 0;
  int pointer_support = 1;
  int registration_is_global = 0;
  int force_flush = 0;
  int speed_mbps = 10000;
  int port = 0;
  float latency = 0;
  int max_connections = 65536;
  int max_receives = 1;
  int device_type = 0;
  int device_version = 0;
  int merged[kVersion >= 12 ? 9 : 5] = {};
  std::size_t max_message_bytes = 1 << 30;
  std::size_t max_collective_bytes = 1 << 30;
  int max_requests = 1;
  std::int16_t rail = -1;
  std::int16_t plane = -1;
};

int succeed() { return 0; }

int init_v11(void** context) {
  *context = nullptr;
  return 0;
}

int devices(int* count) {
  *count = 1;
  return 0;
}

template <int kVersion>
int properties(int, void* out) {
  Properties<kVersion> all;
  if (const char* name = std::getenv("RIG_NET_NIC")) all.name = name;
  std::memcpy(out, &all, kVersion == 10 ? offsetof(Properties<10>, max_requests) : sizeof all);
  return 0;
}

int fail(int fd) {
  close(fd);
  return kSystemError;
}

int listen_v10(int, Address* address, Connection** listener) {
  *address = {{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}}, static_cast<int>(rig::setting("RANK"))};
  auto* raw = reinterpret_cast<sockaddr*>(&address->socket);
  socklen_t size = sizeof address->socket;
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  if (bind(fd, raw, size) != 0 || listen(fd, 8) != 0 || getsockname(fd, raw, &size) != 0) return fail(fd);
  *listener = new Connection{fd};
  return 0;
}

int connect_v10(int, void*, Address* address, Connection** connection) {
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(fd, reinterpret_cast<sockaddr*>(&address->socket), sizeof address->socket) != 0) return fail(fd);
  const bool delayed = static_cast<int>(rig::setting("RIG_NET_DELAY_TO", address->rank)) == address->rank;
  *connection = new Connection{
      fd, true, std::chrono::microseconds(delayed ? static_cast<int>(rig::setting("RIG_NET_DELAY_US")) : 0),
      delayed ? rig::setting("RIG_NET_DEAD_AFTER", -1) : -1};
  return 0;
}

int listen_v11(void*, int device, Address* address, Connection** listener) {
  return listen_v10(device, address, listener);
}
int connect_v11(void*, int device, Address* address, Connection** connection) {
  return connect_v10(device, nullptr, address, connection);
}

int accept_one(Connection* listener, Connection** connection) {
  const int fd = accept(listener->fd, nullptr, nullptr);
  *connection = fd < 0 ? nullptr : new Connection{fd};
  return fd < 0 && errno != EAGAIN ? kSystemError : 0;
}

int close_one(Connection* connection) {
  close(connection->fd);
  delete connection;
  return 0;
}

int register_memory(void*, void*, std::size_t, int, void** handle) {
  *handle = nullptr;
  return 0;
}

int post_send(Connection* connection, void* data, std::size_t size, int, void*, void*, Request** request) {
  *request = new Request{connection, static_cast<char*>(data), size, Clock::now() + connection->delay};
  static std::atomic<int> doomed_posts{0};
  if (connection->dead_after >= 0 && ++doomed_posts > connection->dead_after)
    (*request)->due = Clock::time_point::max();
  connection->pending.push_back(*request);
  return 0;
}

int post_receive(Connection* connection, int, void** data, std::size_t* sizes, int*, void**, void**,
                 Request** request) {
  return post_send(connection, data[0], sizes[0], 0, nullptr, nullptr, request);
}

int test(Request* wanted, int* done, int* size) {
  for (Connection* connection = wanted->connection; !wanted->done;) {
    Request& next = *connection->pending.front();
    if (Clock::now() < next.due) break;
    const bool header = next.moved < 8;
    char* at = header ? reinterpret_cast<char*>(&next.size) + next.moved : next.data + (next.moved - 8);
    const std::size_t left = (header ? 8 : 8 + next.size) - next.moved;
    const ssize_t moved = connection->sends ? send(connection->fd, at, left, MSG_DONTWAIT | MSG_NOSIGNAL)
                                            : recv(connection->fd, at, left, MSG_DONTWAIT);
    if (moved < 0 && errno == EAGAIN) break;
    if (moved <= 0) return kSystemError;
    next.moved += static_cast<std::size_t>(moved);
    next.done = next.moved == 8 + next.size;
    if (next.done) connection->pending.pop_front();
  }
  *done = wanted->done ? 1 : 0;
  if (!wanted->done) return 0;
  if (size != nullptr) *size = static_cast<int>(wanted->size);
  delete wanted;
  return 0;
}

template <class Function>
const void* erased(Function* function) {
  return reinterpret_cast<const void*>(function);
}

// NCCL's table, of which version 10 has the first twenty entries. Each function declares only the leading parameters
// that it uses.
std::array<const void*, 22> table(const void* init, const void* describe, const void* listen, const void* connect) {
  return {"Loopback",
          init,
          erased(devices),
          describe,
          listen,
          connect,
          erased(accept_one),
          erased(register_memory),
          nullptr,
          erased(succeed),
          erased(post_send),
          erased(post_receive),
          nullptr,
          erased(test),
          erased(close_one),
          erased(close_one),
          erased(close_one),
          nullptr,
          nullptr,
          nullptr,
          erased(succeed),
          nullptr};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
auto ncclNetPlugin_v10 = table(erased(succeed), erased(properties<10>), erased(listen_v10), erased(connect_v10));
auto ncclNetPlugin_v11 = table(erased(init_v11), erased(properties<11>), erased(listen_v11), erased(connect_v11));
auto ncclNetPlugin_v12 = table(erased(init_v11), erased(properties<12>), erased(listen_v11), erased(connect_v11));
}
#pragma GCC visibility pop
