#include "net/sockets/stream.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <utility>

#include "process/log.h"

namespace nccl_skew::plugin::sockets {

namespace {

// The secret, the lane's number, and enough zeros to fill a jumbo frame.
constexpr std::size_t kOpeningBytes = 10'000;
constexpr std::size_t kHeaderBytes = sizeof(std::uint64_t);
constexpr int kSocketKind = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

bool must_wait(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

Endpoint own_end(const FileDescriptor& socket) {
  Endpoint own{};
  socklen_t size = sizeof own;
  getsockname(socket.get(), &own.any, &size);
  return own;
}

bool is_acknowledged(const Lane& lane) {
  int waiting = 1;
  return ioctl(lane.socket.get(), SIOCOUTQ, &waiting) == 0 && waiting == 0;
}

}  // namespace

Stream::Request* Stream::post(void* data, std::size_t size) {
  Request& request = requests_[posted_ % requests_.size()];
  if (request.stream != nullptr) return nullptr;
  ++posted_;
  return &(request = {this, static_cast<char*>(data), size});
}

abi::Result Stream::advance() {
  for (; failure_ == abi::kSuccess && finished_ < posted_ && carry(requests_[finished_ % requests_.size()]); moved_ = 0)
    requests_[finished_++ % requests_.size()].done = true;
  return failure_;
}

std::size_t Stream::moved_by(ssize_t result) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (must_wait(result)) return 0;
  warn_once("a connection to another rank failed: " + (result == 0 ? "it was closed" : error_text(errno)));
  failure_ = abi::net::kRemoteError;
  return 0;
}

Sender::Sender(const Invitation& invitation) : invitation_(invitation) {
  current_ = open_lane();
  port_ = current_.port;
  if (current_.socket) return;
  warn_once("cannot connect to another rank: " + error_text(errno));
  failure_ = abi::net::kSystemError;
}

Lane Sender::open_lane() {
  const Endpoint& peer = invitation_.endpoint;
  Lane lane{FileDescriptor(socket(peer.any.sa_family, kSocketKind, 0)), lanes_++};
  const int on = 1;
  setsockopt(lane.socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // Binding first gives it a port that no other of the host's flows has.
  Endpoint anywhere{};
  anywhere.any.sa_family = peer.any.sa_family;
  if (bind(lane.socket.get(), &anywhere.any, anywhere.size()) != 0 ||
      (connect(lane.socket.get(), &peer.any, peer.size()) != 0 && errno != EINPROGRESS))
    return {};
  lane.port = ntohs(own_end(lane.socket).v4.sin_port);
  return lane;
}

// Only the current lane's failure is the stream's.
bool Sender::greet(Lane& lane) {
  if (lane.greeted == kOpeningBytes) return true;
  const std::array<std::uint64_t, kOpeningBytes / kHeaderBytes> opening{invitation_.secret[0], invitation_.secret[1],
                                                                        lane.number};
  const ssize_t sent = send(lane.socket.get(), reinterpret_cast<const char*>(opening.data()) + lane.greeted,
                            kOpeningBytes - lane.greeted, MSG_NOSIGNAL);
  if (sent > 0 || &lane == &current_) {
    lane.greeted += moved_by(sent);
  } else if (!must_wait(sent)) {
    lane = {};
  }
  return lane.greeted == kOpeningBytes;
}

void Sender::ask_to_move(std::uint16_t port, bool back) {
  if (port != 0 && port == (back ? previous_port_ : port_)) order_ = back ? kBack : kMove;
}

// A lane that does not open in time is dropped, and the stream stays where it is.
void Sender::prepare_move() {
  const Order order = order_.load(std::memory_order_relaxed) != kStay ? order_.exchange(kStay) : kStay;
  if (order == kBack && previous_.socket) {
    // An idle lane may have been reset, or forgotten by a firewall, so it is opened again.
    next_ = std::exchange(previous_, {});
    next_.greeted = 0;
    opened_ = raw_now();
  } else if (order == kMove && !next_.socket && (!opened_ || raw_now() - opened_ >= kLeastBetweenMoves)) {
    next_ = open_lane();
    opened_ = raw_now();
  }
  if (!next_.socket) return;
  changing_ = greet(next_) && is_acknowledged(next_);
  if (!changing_ && raw_now() - opened_ > kOpeningPatience) next_ = {};
}

bool Sender::change_lane() {
  header_ = kChangeLane | next_.number;
  moved_ += moved_by(send(current_.socket.get(), reinterpret_cast<const char*>(&header_) + moved_,
                          kHeaderBytes - moved_, MSG_NOSIGNAL));
  if (moved_ < kHeaderBytes) return false;
  const bool back = next_.number < current_.number;
  previous_ = std::exchange(current_, std::exchange(next_, {}));
  if (back) previous_ = {};
  previous_port_ = previous_.port;
  port_ = current_.port;
  moved_ = 0;
  changing_ = false;
  return true;
}

bool Sender::carry(Request& request) {
  if (!greet(current_)) return false;
  if (moved_ == 0 && !changing_) prepare_move();
  if (changing_ && !change_lane()) return false;
  header_ = request.size;
  const std::size_t of_header = std::min(moved_, kHeaderBytes);
  std::array<iovec, 2> parts{{{reinterpret_cast<char*>(&header_) + of_header, kHeaderBytes - of_header},
                              {request.data + (moved_ - of_header), request.size - (moved_ - of_header)}}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  moved_ += moved_by(sendmsg(current_.socket.get(), &message, MSG_NOSIGNAL));
  return moved_ == kHeaderBytes + request.size;
}

std::optional<Listener> Listener::at(const Endpoint& address) {
  Listener listener{FileDescriptor(::socket(address.any.sa_family, kSocketKind, 0))};
  const int descriptor = listener.socket.get();
  if (bind(descriptor, &address.any, address.size()) != 0 || listen(descriptor, SOMAXCONN) != 0) return std::nullopt;
  listener.invitation.endpoint = own_end(listener.socket);
  std::random_device random;
  for (std::uint64_t& word : listener.invitation.secret) word = std::uint64_t{random()} << 32 | random();
  return listener;
}

// False if it is a stranger, has hung up, or is a lane that the sender has given up.
bool Receiver::hear(Caller& caller) const {
  std::size_t& greeted = caller.lane.greeted;
  for (ssize_t got = 1; greeted < kOpeningBytes && got > 0;) {
    std::array<char, kOpeningBytes> room;
    const bool zeros = greeted >= sizeof caller.opening;
    got = recv(caller.lane.socket.get(), zeros ? room.data() : reinterpret_cast<char*>(caller.opening.data()) + greeted,
               (zeros ? kOpeningBytes : sizeof caller.opening) - greeted, 0);
    if (got <= 0 && !must_wait(got)) return false;
    greeted += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  const auto& secret = listener_.invitation.secret;
  return greeted < sizeof caller.opening || (((caller.opening[0] ^ secret[0]) | (caller.opening[1] ^ secret[1])) == 0 &&
                                             caller.opening[2] >= current_.number);
}

bool Receiver::find_lane() {
  if (FileDescriptor socket{accept4(listener_.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
    callers_.push_back({{std::move(socket)}});
  } else if (errno == EMFILE && previous_.socket) {
    // The sender has left it, and a move back then finds it closed and is not made.
    previous_ = {};
  } else if (errno == EMFILE && callers_.empty()) {
    moved_by(-1);
  }
  callers_.remove_if([this](Caller& caller) { return !hear(caller); });
  const auto unknown = [](const Caller& caller) { return caller.lane.greeted < sizeof caller.opening; };
  if (std::cmp_greater(std::ranges::count_if(callers_, unknown), kMostUnknown))
    callers_.erase(std::ranges::find_if(callers_, unknown));
  const auto wanted = std::ranges::find_if(callers_, [&](const Caller& caller) {
    return caller.lane.greeted == kOpeningBytes && caller.opening[2] == current_.number;
  });
  if (wanted == callers_.end()) return false;
  current_.socket = std::move(wanted->lane.socket);
  callers_.erase(wanted);
  return true;
}

bool Receiver::carry(Request& request) {
  while (moved_ < kHeaderBytes) {
    if (!current_.socket && !find_lane()) return false;
    moved_ +=
        moved_by(recv(current_.socket.get(), reinterpret_cast<char*>(&header_) + moved_, kHeaderBytes - moved_, 0));
    if (moved_ < kHeaderBytes) return false;
    if ((header_ & kChangeLane) == 0) break;

    Lane before = std::exchange(previous_, std::exchange(current_, {FileDescriptor(), header_ & ~kChangeLane}));
    if (before.socket && before.number == current_.number) {
      callers_.push_front({{std::move(before.socket)}});
      previous_ = {};
    }
    moved_ = 0;
  }
  if (header_ > request.size) {
    warn_once("a message is larger than its receive: the ranks' calls or settings differ");
    failure_ = abi::net::kInvalidUsage;
    return false;
  }
  const std::size_t received = moved_ - kHeaderBytes;
  if (received < header_)
    moved_ += moved_by(recv(current_.socket.get(), request.data + received, header_ - received, 0));
  if (moved_ < kHeaderBytes + header_) return false;
  request.size = header_;
  return true;
}

}  // namespace nccl_skew::plugin::sockets
