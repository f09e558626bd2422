#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>
#include <random>
#include <thread>

#include "collect/chunks.h"
#include "collect/made_up_chunks.h"
#include "collect/server/keeper.h"
#include "output/uplink.h"
#include "sim/scratch.h"

namespace nccl_skew::live {
namespace {

namespace fs = std::filesystem;
using collect::Store;
using wire::Channel;
using wire::MessageType;
using wire::WireError;

struct Ends {
  Ends(const wire::Key& client_key, const wire::Key& collector_key, unsigned char random = 1)
      : client(Channel::kClient, client_key, {7}), collector(Channel::kCollector, collector_key, {random}) {
    client.feed(collector.greeting());
    client.next();
    collector.feed(client.greeting());
  }
  std::optional<wire::Message> deliver(const std::string& bytes) {
    collector.feed(bytes);
    return collector.next();
  }
  Channel client;
  Channel collector;
};
wire::Key key() { return wire::derive_key("sixteen or more characters"); }

TEST(Channel, AMessageArrivesWholeHoweverItIsCut) {
  Ends ends(key(), key());
  const std::string bytes = ends.client.seal(MessageType::kChunk, "telemetry");
  EXPECT_EQ(bytes.find("telemetry"), std::string::npos);
  for (std::size_t i = 0; i + 1 < bytes.size(); ++i) ASSERT_FALSE(ends.deliver(bytes.substr(i, 1)));
  EXPECT_EQ(ends.deliver(bytes.substr(bytes.size() - 1))->body, "telemetry");
}

TEST(Channel, NoAlteredMessageIsAccepted) {
  const std::string bytes = Ends(key(), key()).client.seal(MessageType::kChunk, "telemetry");
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string altered = bytes + std::string(wire::kMaxFirstMessageBytes, '\0');
    altered[bit / 8] = static_cast<char>(altered[bit / 8] ^ 1 << bit % 8);
    EXPECT_THROW(Ends(key(), key()).deliver(altered), WireError) << bit;
  }
}

TEST(Channel, ReplaysReflectionsAndOtherKeysAreRefused) {
  Ends ends(key(), key());
  const std::string first = ends.client.seal(MessageType::kChunk, "1");
  const std::string second = ends.client.seal(MessageType::kChunk, "2");
  EXPECT_TRUE(ends.deliver(first));
  EXPECT_THROW(ends.deliver(first), WireError);
  EXPECT_THROW(Ends(key(), key()).deliver(second), WireError);
  EXPECT_THROW(Ends(key(), key(), 2).deliver(first), WireError);
  EXPECT_THROW(Ends(key(), wire::derive_key("another")).deliver(first), WireError);
  ends.client.feed(first);
  EXPECT_THROW(ends.client.next(), WireError);
}

TEST(Channel, ALargeMessageIsRefusedBeforeItIsHeld) {
  Ends stranger(key(), key());
  EXPECT_THROW(stranger.deliver(stranger.client.seal(MessageType::kOpen, std::string(5000, 'x')).substr(0, 4)),
               WireError);
  Ends known(key(), key());
  known.deliver(known.client.seal(MessageType::kOpen, ""));
  EXPECT_THROW(known.deliver("\xff\xff\xff\x7f"), WireError);
}

struct Running {
  explicit Running(const fs::path& folder, const collect::ServerSettings& settings = {{"127.0.0.1"}, key()})
      : store(folder, {}), server(settings, store, {[](const auto&...) {}, [](auto) {}, {}, [](const auto&) {}}) {}
  ~Running() { server.stop(); }
  Store store;
  collect::Server server;
  std::jthread thread{[this] { server.run(); }};
};

bool eventually(const auto& holds) {
  for (int i = 0; i < 6000 && !holds(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return holds();
}

TEST(Uplink, ItSpoolsWithinItsLimitAndResumesWithNothingTwice) {
  const sim::Scratch scratch;
  std::optional<Running> collector(scratch.path());
  const wire::Address address = collector->server.address();
  static auto* const uplink = new plugin::Uplink({address, key(), 10'000}, kStream);
  ASSERT_TRUE(uplink->start());
  const auto stored = [] { return uplink->await_stored(raw_now() + 10 * kMillisecond); };
  const auto offer = [](Section section, const std::string& chunk) {
    return uplink->offer(section, std::make_shared<const std::string>(chunk));
  };
  std::vector<std::string> expected{identity(), filler(1)};
  offer(Section::kIdentity, identity());
  offer(Section::kOperations, filler(1));
  ASSERT_TRUE(eventually(stored));

  collector.reset();
  for (std::uint64_t number = 2; number < 30; ++number) {
    if (offer(Section::kOperations, filler(number))) expected.push_back(filler(number));
  }
  ASSERT_EQ(expected.size(), 2U + 9);
  EXPECT_FALSE(stored());
  collector.emplace(scratch.path(), collect::ServerSettings{address, key()});
  ASSERT_TRUE(eventually(stored));
  offer(Section::kOperations, filler(30));
  ASSERT_TRUE(eventually(stored));
  expected.insert(expected.end(), {chunk_of(11, trace::StreamGap{19}, Section::kOperations, kStream), filler(30)});
  EXPECT_EQ(chunks_in(traces_under(scratch.path()).at(0)), expected);

  // A collector that has lost its files is told again whose stream this is.
  collector.emplace(scratch.path() / "empty", collect::ServerSettings{address, key()});
  offer(Section::kOperations, filler(31));
  ASSERT_TRUE(eventually(stored));
  EXPECT_EQ(chunks_in(traces_under(scratch.path() / "empty").at(0)).front(), identity());
}

TEST(Uplink, ChunksArriveAtOnceAndShareASyncUnlessTheyAreLarge) {
  const sim::Scratch scratch;
  std::atomic<int> syncs = 0;
  const auto sync = [&](const std::vector<collect::Unsynced>& group) { return syncs += group.empty() ? 0 : 1, 0; };
  const Running collector(scratch.path(), {.address = {"127.0.0.1"}, .key = key(), .sync = sync});
  static auto* const uplink = new plugin::Uplink({collector.server.address(), key(), 1 << 20, 600 * kSecond}, kStream);
  ASSERT_TRUE(uplink->start());
  std::vector<std::string> expected;
  const auto offer = [&](const std::string& chunk) {
    expected.push_back(chunk);
    ASSERT_TRUE(uplink->offer(trace::parse_header(chunk).section, std::make_shared<const std::string>(chunk)));
  };
  const auto written = [&] { return collector.server.counts().store.chunks == expected.size(); };
  for (const std::string& chunk : {identity(), filler(1), filler(2)}) {
    offer(chunk);
    ASSERT_TRUE(eventually(written));
  }
  EXPECT_EQ(syncs, 0);
  EXPECT_EQ(uplink->unstored().size(), 3U);
  ASSERT_TRUE(uplink->await_stored(raw_now() + 60 * kSecond));
  EXPECT_EQ(syncs, 1);

  std::mt19937 draw(1);
  std::string noise(2 * wire::kMaxAheadBytes, '\0');
  std::ranges::generate(noise, std::ref(draw));
  offer(filler(3));
  ASSERT_TRUE(eventually(written));
  offer(chunk_of(4, trace::Note{.text = noise}, Section::kOperations, kStream));
  ASSERT_TRUE(eventually([] { return uplink->unstored().size() == 1; }));
  EXPECT_EQ(chunks_in(traces_under(scratch.path()).at(0)), expected);
  EXPECT_TRUE(eventually(written));
  EXPECT_EQ(collector.server.counts().dropped.at("protocol"), 0U);
}

TEST(Uplink, ALastChunkIsSyncedWhenItsTimeIsUp) {
  const sim::Scratch scratch;
  const Running collector(scratch.path());
  static auto* const uplink =
      new plugin::Uplink({collector.server.address(), key(), 1 << 20, 50 * kMillisecond}, kStream);
  uplink->offer(Section::kIdentity, std::make_shared<const std::string>(identity()));
  uplink->offer(Section::kOperations, std::make_shared<const std::string>(filler(1)));
  ASSERT_TRUE(uplink->start());
  EXPECT_TRUE(eventually([] { return uplink->unstored().size() == 1; }));
}

std::uint64_t open(wire::Client& client) {
  client.send(MessageType::kOpen, wire::encode_number(kStream));
  return wire::decode_number(client.receive(MessageType::kStored));
}

// After a power cut, only so much of a file's end is checked.
TEST(Server, AClientMayNotRunFarAheadOfItsReceipts) {
  const sim::Scratch scratch;
  const Running collector(scratch.path());
  for (const MessageType type : {MessageType::kAhead, MessageType::kChunk}) {
    wire::Client client(collector.server.address(), key(), 60 * kSecond);
    open(client);
    client.send(MessageType::kAhead, identity());
    client.send(type, std::string(wire::kMaxAheadBytes, 'x'));
    EXPECT_THROW(client.receive(MessageType::kStored), WireError);
  }
  EXPECT_TRUE(eventually([&] { return collector.server.counts().dropped.at("protocol") == 2; }));
}

TEST(Keeper, WhatFollowsARefusedChunkIsNotStoredAndLeavesNoGap) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {});
  const collect::ServerSettings settings{};
  const collect::ServerHooks hooks{[](const auto&...) {}, [](auto) {}};
  std::promise<std::uint64_t> wanted;
  const auto receive = [&](const collect::Keeper::Receipt& receipt) {
    if (receipt.client == 2) wanted.set_value(receipt.next);
  };
  collect::Keeper keeper(settings, store, hooks, {receive});
  keeper.deliver({.client = 1, .opens = kStream, .chunks = {identity()}});
  keeper.deliver({.client = 1, .chunks = {filler(1) + "x"}});
  keeper.deliver({.client = 1, .chunks = {filler(2)}});
  keeper.close(1);
  keeper.deliver({.client = 2, .opens = kStream, .wants_receipt = true});
  EXPECT_EQ(wanted.get_future().get(), 1U);
}

TEST(Server, NothingIsAcknowledgedUntilItsSyncHasSucceeded) {
  const sim::Scratch scratch;
  std::atomic<int> error = 0;
  const auto sync = [&](const std::vector<collect::Unsynced>& group) { return group.empty() ? 0 : error.load(); };
  const Running collector(scratch.path(), {.address = {"127.0.0.1"}, .key = key(), .sync = sync});
  wire::Client first(collector.server.address(), key(), 60 * kSecond);
  open(first);
  first.send(MessageType::kChunk, identity());
  first.receive(MessageType::kStored);
  error = EIO;
  first.send(MessageType::kChunk, filler(1));
  EXPECT_THROW(first.receive(MessageType::kStored), WireError);
  error = 0;
  wire::Client second(collector.server.address(), key(), 60 * kSecond);
  EXPECT_EQ(open(second), 1U);
}

TEST(Server, ItGoesOnServingSocketsWhileTheDiskIsStuck) {
  const sim::Scratch scratch;
  std::promise<void> stuck;
  std::promise<void> freed;
  const auto written = [&](const auto&...) {
    stuck.set_value();
    freed.get_future().wait();
  };
  Store store(scratch.path(), {});
  collect::Server server({{"127.0.0.1"}, key()}, store, {written, [](auto) {}, {}, [](const auto&) {}});
  const std::jthread thread([&] { server.run(); });
  wire::Client first(server.address(), key(), 60 * kSecond);
  open(first);
  const auto stored_by = [](wire::Client& client) {
    return std::async(std::launch::async, [&] { return wire::decode_number(client.receive(MessageType::kStored)); });
  };
  first.send(MessageType::kChunk, identity());
  auto first_stored = stored_by(first);
  stuck.get_future().wait();

  wire::Client second(server.address(), key(), 60 * kSecond);
  second.send(MessageType::kOpen, wire::encode_number(kStream + 1));
  auto second_stored = stored_by(second);
  EXPECT_TRUE(eventually([&] { return server.counts().streams == 2; }));
  freed.set_value();
  EXPECT_EQ(first_stored.get(), 1U);
  EXPECT_EQ(second_stored.get(), 0U);
  server.stop();
}

TEST(Server, AnIdleClientIsDropped) {
  const sim::Scratch scratch;
  const Running collector(scratch.path(), {{"127.0.0.1"}, key(), 100 * kMillisecond});
  const FileDescriptor idle(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, htons(collector.server.address().port), {htonl(INADDR_LOOPBACK)}};
  ASSERT_EQ(connect(idle.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  EXPECT_TRUE(eventually([&] { return collector.server.counts().dropped.at("idle") == 1; }));
}

TEST(Server, AStreamThatComesBackReplacesItsOldConnection) {
  const sim::Scratch scratch;
  const Running collector(scratch.path());
  wire::Client old(collector.server.address(), key(), 60 * kSecond);
  open(old);
  old.send(MessageType::kChunk, identity());
  old.receive(MessageType::kStored);
  wire::Client fresh(collector.server.address(), key(), 60 * kSecond);
  EXPECT_EQ(open(fresh), 1U);
  EXPECT_THROW(old.receive(MessageType::kStored), WireError);
}

}  // namespace
}  // namespace nccl_skew::live
