#include "nccl_skew/wire/channel.h"

#include <sodium.h>
#include <sys/random.h>

#include <cstring>
#include <utility>

#include "nccl_skew/file.h"

namespace nccl_skew::wire {
namespace {

constexpr std::string_view kMagic = "\x89SKC";
constexpr std::uint16_t kVersion = 1;
constexpr std::size_t kLengthBytes = 4;
constexpr std::size_t kTagBytes = crypto_aead_chacha20poly1305_ietf_ABYTES;

struct Greeting {
  char magic[4];
  std::uint16_t version;
  std::uint16_t keyed;
  Secret random;
};
static_assert(sizeof(Greeting) == kGreetingBytes);

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

// libsodium aborts where there is no randomness, so that is tried first.
void start_sodium() {
  static const bool started = (random_secret(), sodium_init() >= 0);
  if (!started) throw WireError("libsodium does not start");
}

std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_NPUBBYTES> nonce_of(bool from_client,
                                                                                std::uint64_t position) {
  std::array<unsigned char, crypto_aead_chacha20poly1305_ietf_NPUBBYTES> nonce{};
  std::memcpy(nonce.data(), &position, sizeof position);
  nonce.back() = from_client ? 1 : 0;
  return nonce;
}

}  // namespace

Secret random_secret() {
  Secret secret{};
  if (getrandom(secret.data(), secret.size(), 0) != sizeof secret)
    throw WireError("no random numbers: " + error_text(errno));
  return secret;
}

Key derive_key(std::string_view text) {
  start_sodium();
  Secret key{};
  crypto_generichash(key.data(), key.size(), bytes_of(text), text.size(), nullptr, 0);
  return key;
}

std::string encode_number(std::uint64_t number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

std::uint64_t decode_number(std::string_view body) {
  std::uint64_t number = 0;
  if (body.size() != sizeof number) throw WireError("a message has the wrong size");
  std::memcpy(&number, body.data(), sizeof number);
  return number;
}

Channel::Channel(Role role, const Key& key, const Secret& own_random)
    : role_(role), key_(key), own_random_(own_random) {
  start_sodium();
}

std::string Channel::greeting() const {
  Greeting own{.magic = {}, .version = kVersion, .keyed = 1, .random = own_random_};
  kMagic.copy(own.magic, sizeof own.magic);
  return {reinterpret_cast<const char*>(&own), sizeof own};
}

void Channel::read_greeting(std::string_view bytes) {
  Greeting peer{};
  std::memcpy(&peer, bytes.data(), sizeof peer);
  if (peer.version != kVersion) {
    throw WireError("it speaks version " + std::to_string(peer.version) + " of the protocol, and this is version " +
                    std::to_string(kVersion));
  }
  if (peer.keyed == 0) throw WireError("it has no key, and this side has one");
  const std::array randoms =
      role_ == kClient ? std::array{own_random_, peer.random} : std::array{peer.random, own_random_};
  crypto_generichash(session_.data(), session_.size(), reinterpret_cast<const unsigned char*>(&randoms), sizeof randoms,
                     key_.data(), key_.size());
  greeted_ = true;
}

std::string Channel::seal(MessageType type, std::string_view body) {
  const auto length = static_cast<std::uint32_t>(1 + body.size() + kTagBytes);
  std::string frame(reinterpret_cast<const char*>(&length), kLengthBytes);
  frame.reserve(kLengthBytes + length);
  frame.append(1, static_cast<char>(type)).append(body).append(kTagBytes, '\0');
  unsigned char* text = bytes_of(frame) + kLengthBytes;
  crypto_aead_chacha20poly1305_ietf_encrypt(text, nullptr, text, 1 + body.size(), nullptr, 0, nullptr,
                                            nonce_of(role_ == kClient, sent_++).data(), session_.data());
  return frame;
}

void Channel::feed(std::string_view bytes) {
  input_.erase(0, std::exchange(used_, 0));
  input_ += bytes;
}

std::optional<Message> Channel::next() {
  std::string_view rest = std::string_view(input_).substr(used_);
  if (!greeted_) {
    if (!kMagic.starts_with(rest.substr(0, kMagic.size()))) throw WireError("it does not speak nccl-skew's protocol");
    if (rest.size() < kGreetingBytes) return std::nullopt;
    read_greeting(rest);
    rest.remove_prefix(kGreetingBytes);
    used_ += kGreetingBytes;
  }
  if (rest.empty()) {  // thousands of quiet connections should hold no buffers
    std::string().swap(input_);
    used_ = 0;
  }
  std::uint32_t length = 0;
  if (rest.size() < kLengthBytes) return std::nullopt;
  std::memcpy(&length, rest.data(), kLengthBytes);
  const std::size_t limit = received_ == 0 && role_ == kCollector ? kMaxFirstMessageBytes : kMaxMessageBytes;
  if (length <= kTagBytes || length > limit) {
    throw WireError("a message claims " + std::to_string(length) + " bytes, outside the limits of 17 and " +
                    std::to_string(limit));
  }
  if (rest.size() < kLengthBytes + length) return std::nullopt;

  std::string text(length - kTagBytes, '\0');
  if (crypto_aead_chacha20poly1305_ietf_decrypt(bytes_of(text), nullptr, nullptr, bytes_of(rest) + kLengthBytes, length,
                                                nullptr, 0, nonce_of(role_ != kClient, received_++).data(),
                                                session_.data()) != 0) {
    throw WireError("a message fails authentication: the keys differ, or it was altered or replayed");
  }
  used_ += kLengthBytes + length;
  const auto type = static_cast<MessageType>(text.front());
  text.erase(0, 1);
  return Message{type, std::move(text)};
}

}  // namespace nccl_skew::wire
