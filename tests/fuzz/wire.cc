// The collector's channel: raw bytes from a stranger, and sealed messages that are cut up and tampered with on the way.
#include <deque>

#include "fuzz.h"
#include "nccl_skew/wire/channel.h"

namespace {

using namespace nccl_skew::wire;

void converse(Channel& sender, Channel& receiver, fuzz::Input& input) {
  std::deque<Message> sent;
  std::string bytes;
  bool tampered = false;
  const auto deliver = [&](std::size_t size) {
    receiver.feed(std::string_view(bytes).substr(0, size));
    bytes.erase(0, size);
    while (const auto message = receiver.next()) {
      fuzz::require(!sent.empty() && message->type == sent.front().type && message->body == sent.front().body,
                    "only what was sent arrives, in order");
      sent.pop_front();
    }
  };
  try {
    while (!input.empty()) {
      const std::uint8_t action = input.byte();
      if (action % 4 == 0) {
        deliver(input.byte());
      } else if (action % 4 == 1 && !bytes.empty()) {
        const std::size_t at = input.byte() % bytes.size();
        bytes.replace(at, action / 4 % 8, input.piece());
        tampered = true;
      } else {
        sent.push_back({static_cast<MessageType>(1 + action / 4 % 5), std::string(input.piece())});
        bytes += sender.seal(sent.back().type, sent.back().body);
      }
    }
    deliver(bytes.size());
    fuzz::require(tampered || sent.empty(), "every message arrives");
  } catch (const WireError&) {
    fuzz::require(tampered, "only tampering is refused");
  }
}

}  // namespace

FUZZ_TARGET {
  const std::uint8_t mode = input.byte();
  const Key key{7};
  Channel client(Channel::kClient, key, Secret{1});
  Channel collector(Channel::kCollector, key, Secret{2});
  Channel& sender = (mode & 2) != 0 ? client : collector;
  Channel& receiver = (mode & 2) != 0 ? collector : client;
  if ((mode & 4) != 0) {
    client.feed(collector.greeting());
    collector.feed(client.greeting());
    fuzz::require(!client.next() && !collector.next() && client.greeted() && collector.greeted(),
                  "greetings are accepted");
    return converse(sender, receiver, input);
  }
  try {
    if ((mode & 8) != 0) decode_number(input.piece());
    if ((mode & 16) != 0) receiver.feed(sender.greeting());
    while (!input.empty()) {
      receiver.feed(input.piece());
      fuzz::require(!receiver.next(), "bytes that nobody sealed are no message");
    }
  } catch (const WireError&) {  // NOLINT(bugprone-empty-catch): the one way to refuse
  }
}
