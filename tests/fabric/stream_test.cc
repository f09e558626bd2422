#include "net/sockets/stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "net/sockets/interfaces.h"

namespace nccl_skew::plugin::sockets {
namespace {

// Both ends, on loopback, with messages of seeded sizes and contents in flight.
class Pipe {
 public:
  explicit Pipe(unsigned seed) : draw_(seed) {
    Endpoint loopback{};
    loopback.v4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    Listener listener = Listener::at(loopback).value_or(Listener{});
    invitation = listener.invitation;
    sender = std::make_unique<Sender>(invitation);
    receiver = std::make_unique<Receiver>(std::move(listener));
  }

  // Either end may fall behind.
  void turn() {
    constexpr std::size_t kLargest = 300'000;
    if (flying_.size() < 8) {
      Message& message = flying_.emplace_back();
      message.sent.resize(std::array<std::size_t, 4>{0, 8, draw_() % 2000, draw_() % kLargest}.at(draw_() % 4));
      for (std::size_t i = 0; i < message.sent.size(); i += 97) message.sent[i] = static_cast<char>(draw_());
      message.received.resize(kLargest);
      message.send = sender->post(message.sent.data(), message.sent.size());
      message.receive = receiver->post(message.received.data(), kLargest);
    }
    ASSERT_EQ(draw_() % 3 > 0 ? sender->advance() : abi::kSuccess, abi::kSuccess);
    ASSERT_EQ(draw_() % 3 > 0 ? receiver->advance() : abi::kSuccess, abi::kSuccess);
    for (; !flying_.empty() && flying_.front().receive->done; flying_.pop_front(), ++delivered) {
      const Message& message = flying_.front();
      ASSERT_TRUE(message.sent == message.received.substr(0, message.receive->size)) << "message " << delivered;
      message.send->stream = message.receive->stream = nullptr;
    }
  }

  bool until(const auto& condition) {
    for (const RawTime start = raw_now(); !condition() && !testing::Test::HasFatalFailure(); turn()) {
      if (raw_now() - start > 60 * kSecond) return false;
    }
    return condition();
  }
  bool deliver(std::size_t more) {
    return until([this, wanted = delivered + more] { return delivered >= wanted; });
  }
  bool move(std::uint16_t port, bool back) {
    return until([&] {
      sender->ask_to_move(port, back);
      return (sender->port() == port) == back;
    });
  }

  Invitation invitation;
  std::unique_ptr<Sender> sender;
  std::unique_ptr<Receiver> receiver;
  std::size_t delivered = 0;

 private:
  struct Message {
    std::string sent;
    std::string received;
    Stream::Request* send = nullptr;
    Stream::Request* receive = nullptr;
  };
  std::mt19937 draw_;
  std::deque<Message> flying_;
};

TEST(SocketStream, MovesAndMovesBackWithEveryMessageWholeAndInOrder) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Pipe pipe(seed);
    ASSERT_TRUE(pipe.deliver(seed));
    const std::uint16_t first = pipe.sender->port();
    ASSERT_TRUE(pipe.move(first, false));
    ASSERT_TRUE(pipe.deliver(seed % 5));
    ASSERT_TRUE(pipe.move(first, true));
    ASSERT_TRUE(pipe.deliver(40));
  }
}

TEST(SocketStream, MovesAtMostOnceASecondWhateverItIsTold) {
  Pipe pipe(1);
  std::mt19937 draw(2);
  std::vector<std::uint16_t> ports{pipe.sender->port()};
  const RawTime start = raw_now();
  ASSERT_TRUE(pipe.until([&] {
    if (std::ranges::count(ports, pipe.sender->port()) == 0) ports.push_back(pipe.sender->port());
    pipe.sender->ask_to_move(ports[draw() % ports.size()], draw() % 2 == 0);
    return ports.size() == 4;
  }));
  EXPECT_GE(raw_now() - start, 2 * Sender::kLeastBetweenMoves);
  EXPECT_TRUE(pipe.deliver(40));
}

TEST(SocketStream, StrangersAtItsPortChangeNothing) {
  Pipe pipe(3);
  ASSERT_TRUE(pipe.deliver(5));
  std::vector<FileDescriptor> strangers;
  for (std::size_t i = 0; i < 2 * Receiver::kMostUnknown; ++i) {
    const int stranger = strangers.emplace_back(socket(AF_INET, SOCK_STREAM, 0)).get();
    ASSERT_EQ(connect(stranger, &pipe.invitation.endpoint.any, pipe.invitation.endpoint.size()), 0);
    const std::vector<std::uint64_t> wrong(i % 3 * 700, 1);
    send(stranger, wrong.data(), wrong.size() * sizeof(std::uint64_t), 0);
  }
  EXPECT_TRUE(pipe.move(pipe.sender->port(), false));
  EXPECT_TRUE(pipe.deliver(40));
}

TEST(SocketStream, AShortReceiveAndAClosedPeerAreErrors) {
  std::array<char, 100> bytes{};
  for (const bool closed : {false, true}) {
    Pipe pipe(4);
    const Stream::Request* sent = pipe.sender->post(bytes.data(), closed ? 0 : bytes.size());
    while (!sent->done) pipe.sender->advance();
    if (closed) pipe.sender.reset();
    for (int i = 0; i < 2; ++i) pipe.receiver->post(bytes.data(), 10);
    abi::Result result = abi::kSuccess;
    while (result == abi::kSuccess) result = pipe.receiver->advance();
    EXPECT_EQ(result, closed ? abi::net::kRemoteError : abi::net::kInvalidUsage);
  }
}

TEST(SocketInterfaces, AreListedAsForNccl) {
  EXPECT_TRUE(is_listed("eth1", "ib,eth"));
  EXPECT_FALSE(is_listed("eth10", "=eth1"));
  EXPECT_FALSE(is_listed("docker0", "^lo,docker"));
  EXPECT_TRUE(is_listed("docker0", "^=docker,,lo"));
}

}  // namespace
}  // namespace nccl_skew::plugin::sockets
