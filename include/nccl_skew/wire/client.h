// A connection to a collector. Every call blocks for a limited time, and throws WireError.
#pragma once

#include "nccl_skew/file.h"
#include "nccl_skew/time.h"
#include "nccl_skew/wire/channel.h"

namespace nccl_skew::wire {

struct Address {
  std::string host;
  std::uint16_t port = 0;

  // HOST:PORT, with an IPv6 address in brackets. With no host, it is 127.0.0.1.
  static Address parse(std::string_view text);
  std::string text() const;
};

class Client {
 public:
  // `patience` is how long the collector may make no progress.
  Client(const Address& address, const Key& key, Nanos patience);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // Held back until the next `flush` or `receive`, so that several go in one packet.
  void send(MessageType type, std::string_view body) { output_ += channel_.seal(type, body); }
  void flush() {
    while (!output_.empty()) exchange();
  }
  // With `rebind`, moves may come before it.
  std::string receive(MessageType expected, void (*rebind)(Move) = nullptr);
  // All the parts of a question's answer.
  std::string receive_answer(std::size_t most_bytes);

 private:
  void exchange();

  Nanos patience_;
  FileDescriptor socket_;
  Channel channel_;
  std::string output_;
  bool answered_ = false;
};

}  // namespace nccl_skew::wire
