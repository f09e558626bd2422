// The collector's protocol, as a function of bytes. docs/reference/collector.md describes it.
//
// Each side first sends a greeting with a random number. The two numbers and the shared key give the connection's own
// key, under which every message is encrypted and authenticated together with its direction and its position. So
// nothing that was recorded from one connection means anything in another, or at another place in the same.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace nccl_skew::wire {

class WireError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Secret = std::array<unsigned char, 32>;
using Key = Secret;

inline constexpr std::size_t kGreetingBytes = 40;
inline constexpr std::size_t kMaxFirstMessageBytes = 4096;  // all that a peer without the key can make us hold
inline constexpr std::size_t kMaxMessageBytes = std::size_t{5} << 20;
inline constexpr std::size_t kMaxAheadBytes = std::size_t{128} << 10;

Key derive_key(std::string_view text);
Secret random_secret();

enum class MessageType : std::uint8_t {
  kOpen = 1,  // client: the number of the stream that follows
  kStored,    // collector: the number of the first chunk that it still wants
  kChunk,     // client, when none is ahead
  kQuestion,  // client, in place of kOpen
  kAnswer,    // collector: a part of the answer; an empty one ends it
  kRebind,    // collector, before a kStored and only to a process that can: a Move
  kAhead,     // client: a chunk that is written and analysed at once, and acknowledged at the next kSync
  kSync,      // client
};

struct Message {
  MessageType type;
  std::string body;
};

std::string encode_number(std::uint64_t number);
// Throws WireError.
std::uint64_t decode_number(std::string_view body);

// Of a flow, away from a port of the process's or back to it.
struct Move {
  std::uint16_t port = 0;
  bool back = false;

  std::string encode() const { return encode_number(port | std::uint64_t{back} << 16); }
  // Throws WireError.
  static Move decode(std::string_view body) {
    const std::uint64_t number = decode_number(body);
    return {static_cast<std::uint16_t>(number), number >> 16 != 0};
  }
};

class Channel {
 public:
  enum Role : std::uint8_t { kClient, kCollector };

  Channel(Role role, const Key& key, const Secret& own_random);

  std::string greeting() const;
  // Whether the peer's greeting has been read, by `next`. Only then can a message be sealed.
  bool greeted() const { return greeted_; }
  std::string seal(MessageType type, std::string_view body);

  void feed(std::string_view bytes);
  // The next message, once all of it has been fed. Throws WireError, after which the channel is of no use.
  std::optional<Message> next();

 private:
  void read_greeting(std::string_view bytes);

  Role role_;
  Key key_;
  Secret own_random_;
  Secret session_{};
  bool greeted_ = false;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::string input_;
  std::size_t used_ = 0;
};

}  // namespace nccl_skew::wire
