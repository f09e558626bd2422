#include "nccl_skew/wire/client.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <memory>

#include "nccl_skew/number.h"

namespace nccl_skew::wire {
namespace {

// The events that came, or 0 after `patience`.
short await(int socket, short events, Nanos patience) {
  pollfd wanted{socket, events, 0};
  while (poll(&wanted, 1, static_cast<int>(patience / kMillisecond)) < 0) {
    if (errno != EINTR) throw WireError(error_text(errno));
  }
  return wanted.revents;
}

// 0, or why not.
int connect_to(int socket, const addrinfo& address, Nanos patience) {
  if (connect(socket, address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (await(socket, POLLOUT, patience) == 0) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

FileDescriptor open_socket(const Address& address, Nanos patience) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found))
    throw WireError(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  int error = 0;
  for (; found != nullptr; found = found->ai_next) {
    FileDescriptor made(socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    error = made ? connect_to(made.get(), *found, patience) : errno;
    if (error != 0) continue;
    const int on = 1;
    setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return made;
  }
  throw WireError(error_text(error));
}

}  // namespace

Address Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = colon == std::string_view::npos ? "" : text.substr(0, colon);
  const std::string_view port = text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto number = parse_number<std::uint16_t>(port);
  if (!number || host.find_first_of(bracketed ? " /" : " /:") != std::string_view::npos) {
    throw WireError("\"" + std::string(text.substr(0, 300)) + "\" is not HOST:PORT, such as head:7420 or [::1]:7420");
  }
  return {host.empty() ? "127.0.0.1" : std::string(host), *number};
}

std::string Address::text() const {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

Client::Client(const Address& address, const Key& key, Nanos patience)
    : patience_(patience),
      socket_(open_socket(address, patience)),
      channel_(Channel::kClient, key, random_secret()),
      output_(channel_.greeting()) {
  while (!channel_.greeted()) {
    exchange();
    if (channel_.next()) throw WireError("it spoke out of turn");
  }
}

// A forked child holds the socket too, so closing it would not end the connection.
Client::~Client() { shutdown(socket_.get(), SHUT_RDWR); }

void Client::exchange() {
  const short ready = await(socket_.get(), output_.empty() ? POLLIN : POLLIN | POLLOUT, patience_);
  if (ready == 0) throw WireError("no answer in " + std::to_string(patience_ / kSecond) + " s");
  if ((ready & POLLOUT) != 0) {
    const ssize_t sent = ::send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
    if (sent > 0) output_.erase(0, static_cast<std::size_t>(sent));
  }
  if ((ready & ~POLLOUT) == 0) return;
  std::array<char, 16384> buffer;
  const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (got > 0) return channel_.feed({buffer.data(), static_cast<std::size_t>(got)});
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (channel_.greeted() && !answered_) throw WireError("it hung up at once: the keys differ, or its log says why");
  throw WireError(got == 0 ? "it hung up" : error_text(errno));
}

std::string Client::receive(MessageType expected, void (*rebind)(Move)) {
  for (;; exchange()) {
    while (auto message = channel_.next()) {
      if (message->type == MessageType::kRebind && rebind != nullptr) {
        rebind(Move::decode(message->body));
        continue;
      }
      if (message->type != expected) throw WireError("it spoke out of turn");
      answered_ = true;
      return std::move(message->body);
    }
  }
}

std::string Client::receive_answer(std::size_t most_bytes) {
  std::string answer;
  for (std::string part; !(part = receive(MessageType::kAnswer)).empty(); answer += part) {
    if (answer.size() > most_bytes)
      throw WireError("its answer is beyond the limit of " + std::to_string(most_bytes >> 20) + " MiB");
  }
  return answer;
}

}  // namespace nccl_skew::wire
