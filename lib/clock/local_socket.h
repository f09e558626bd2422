// A datagram socket to a daemon on this host. Every call has a deadline.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "nccl_skew/file.h"
#include "nccl_skew/time.h"

namespace nccl_skew::clock {

class LocalSocket {
 public:
  // Where replies come to. An abstract name needs no writable folder, but the daemon's network namespace.
  enum class Return { kAbstract, kFileBeside };
  LocalSocket(const std::string& path, Return address);
  explicit LocalSocket(std::uint16_t loopback_port);
  LocalSocket(const LocalSocket&) = delete;
  LocalSocket& operator=(const LocalSocket&) = delete;
  ~LocalSocket();

  bool send(std::string_view bytes, RawTime deadline);
  std::optional<std::string> receive(RawTime deadline);

 private:
  void connect_to(const void* address, socklen_t size);
  bool await(short event, RawTime deadline) const;

  FileDescriptor socket_;
  std::string own_path_;
};

}  // namespace nccl_skew::clock
