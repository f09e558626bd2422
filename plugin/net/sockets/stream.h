// A one-way stream of messages over TCP that can change its connection, and so the ports that switches hash.
//
// Each connection is a lane, which opens with the listener's secret and its number. To move, the sender opens a lane,
// waits until the receiver's kernel has acknowledged a full-sized packet on it, and then names it between two messages
// on the old one. The receiver reads one lane at a time and in that order, so nothing is lost or overtaken. The old
// lane stays open to go back to. One thread drives a stream, and never blocks.
#pragma once

#include <netinet/in.h>

#include <array>
#include <atomic>
#include <list>
#include <optional>
#include <span>

#include "abi/net.h"
#include "nccl_skew/file.h"
#include "nccl_skew/time.h"

namespace nccl_skew::plugin::sockets {

union Endpoint {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;

  socklen_t size() const { return any.sa_family == AF_INET ? sizeof v4 : sizeof v6; }
};

// NCCL carries it from the receiver to the sender.
struct Invitation {
  static constexpr std::uint64_t kMagic = 0x31'6b63'6f73'776b;
  Endpoint endpoint{};
  std::uint64_t magic = kMagic;
  std::array<std::uint64_t, 2> secret{};
};
static_assert(sizeof(Invitation) <= abi::net::kAddressBytes);

struct Lane {
  FileDescriptor socket{-1};
  std::uint64_t number = 0;
  std::uint16_t port = 0;
  std::size_t greeted = 0;  // the bytes of its opening that have passed
};

class Stream {
 public:
  struct Request {
    Stream* stream = nullptr;  // null while it is free
    char* data = nullptr;
    std::uint64_t size = 0;
    bool done = false;
  };

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  // Null when too many are waiting.
  Request* post(void* data, std::size_t size);
  // Moves what it can. After an error the stream is of no use.
  abi::Result advance();

 protected:
  // False when it has to wait, or has failed.
  virtual bool carry(Request& request) = 0;
  // What a call to the socket moved. 0 if it has to wait, or has failed.
  std::size_t moved_by(ssize_t result);

  static constexpr std::uint64_t kChangeLane = std::uint64_t{1} << 63;
  abi::Result failure_ = abi::kSuccess;
  Lane current_;
  Lane previous_;
  std::uint64_t header_ = 0;  // a message's size, or kChangeLane and a number
  std::size_t moved_ = 0;     // of the header and the message

 private:
  std::array<Request, 32> requests_{};
  std::size_t posted_ = 0;
  std::size_t finished_ = 0;
};

class Sender : public Stream {
 public:
  static constexpr Nanos kLeastBetweenMoves = kSecond;
  static constexpr Nanos kOpeningPatience = 2 * kSecond;

  // If no socket can be had, `advance` fails.
  explicit Sender(const Invitation& invitation);

  // For any thread. A move is from the lane with that port, and so is asked for only once; a move back is to it.
  std::uint16_t port() const { return port_.load(std::memory_order_relaxed); }
  void ask_to_move(std::uint16_t port, bool back);

 private:
  enum Order : std::uint8_t { kStay, kMove, kBack };
  bool carry(Request& request) override;
  Lane open_lane();
  bool greet(Lane& lane);
  void prepare_move();
  bool change_lane();

  const Invitation invitation_;
  std::uint64_t lanes_ = 0;
  Lane next_;
  RawTime opened_;
  bool changing_ = false;
  std::atomic<Order> order_{kStay};
  std::atomic<std::uint16_t> port_{0};
  std::atomic<std::uint16_t> previous_port_{0};
};

struct Listener {
  FileDescriptor socket{-1};
  Invitation invitation;

  static std::optional<Listener> at(const Endpoint& address);
};

class Receiver : public Stream {
 public:
  static constexpr std::size_t kMostUnknown = 64;  // connections that have not said who they are

  explicit Receiver(Listener listener) : listener_(std::move(listener)) {}

 private:
  struct Caller {
    Lane lane;
    std::array<std::uint64_t, 3> opening{};
  };
  bool carry(Request& request) override;
  bool find_lane();
  bool hear(Caller& caller) const;

  const Listener listener_;
  std::list<Caller> callers_;
};

}  // namespace nccl_skew::plugin::sockets
