#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <thread>

#include "collect/server.h"
#include "live/chunks.h"
#include "model/error.h"
#include "nccl_skew/trace/codec.h"
#include "record/uplink.h"
#include "sim/scratch.h"

namespace nccl_skew::live {
namespace {

namespace fs = std::filesystem;
using collect::Store;
using collect::StoredStream;
using trace::Section;
using wire::Channel;
using wire::MessageType;
using wire::WireError;

constexpr std::uint64_t kStream = 0xabc;

std::string chunk_of(std::uint64_t number, const trace::Record& record, Section section, std::uint64_t stream) {
  trace::RecordEncoder records;
  records.add(record);
  return trace::ChunkPacker().pack({section, stream, number, {1}, {1}}, records.bytes());
}
std::string identity(const std::string& job = "j", const std::string& host = "h", std::uint64_t stream = kStream) {
  return chunk_of(0, trace::Process{.host = host, .job = job}, Section::kIdentity, stream);
}
// About a kilobyte that does not compress.
std::string filler(std::uint64_t number, std::uint64_t stream = kStream) {
  trace::Note note;
  for (std::uint64_t state = number; note.text.size() < 1000;)
    note.text += static_cast<char>((state = state * 6364136223846793005 + 1) >> 56);
  return chunk_of(number, note, Section::kOperations, stream);
}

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
  EXPECT_THROW(Ends(std::nullopt, key()), WireError);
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

TEST(Store, AClientsNamesCannotLeaveTheFolder) {
  const sim::Scratch scratch;
  Store store(scratch.path() / "in", {});
  StoredStream(store, kStream).append(identity("../../x", "/etc/passwd"));
  EXPECT_EQ(traces_under(scratch.path()),
            std::vector{scratch.path() / "in/job-______x/_etc_passwd.0.0000000000000abc.skew"});
  EXPECT_THROW(Store(scratch.path() / "in", {}), Error);
}

TEST(Store, BadChunksAreNotStored) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {});
  StoredStream stream(store, kStream);
  EXPECT_THROW(stream.append(filler(0)), trace::FormatError);
  stream.append(identity());
  std::string damaged = filler(1);
  ++damaged.back();
  for (const std::string& bad : {damaged, filler(1, 99), filler(1) + "x", filler(~0ULL), std::string("short")})
    EXPECT_THROW(stream.append(bad), trace::FormatError);
  EXPECT_EQ(chunks_in(traces_under(scratch.path()).at(0)), std::vector{identity()});
}

TEST(Store, AfterACrashItRepairsResumesAndCountsWhatIsMissing) {
  const sim::Scratch scratch;
  {
    Store store(scratch.path(), {});
    StoredStream stream(store, kStream);
    for (const std::string& chunk : {identity(), filler(1), filler(2)}) stream.append(chunk);
  }
  const fs::path path = traces_under(scratch.path()).at(0);
  fs::resize_file(path, fs::file_size(path) - 10);
  Store store(scratch.path(), {});
  StoredStream stream(store, kStream);
  EXPECT_EQ(stream.next(), 2U);
  EXPECT_FALSE(stream.append(filler(1)));
  EXPECT_TRUE(stream.append(filler(2)));
  EXPECT_TRUE(stream.append(filler(7)));
  EXPECT_EQ(chunks_in(path), (std::vector{identity(), filler(1), filler(2),
                                          chunk_of(3, trace::StreamGap{4}, Section::kOperations, kStream), filler(7)}));
  EXPECT_EQ(store.counts().lost_chunks, 4U);
}

TEST(Store, RetentionTakesEndedJobsThenOldPartsAndNothingElse) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {.bytes = 100'000});
  StoredStream(store, 1).append(identity("ended", "h", 1));
  fs::create_directory(scratch.path() / "job-mine");
  std::ofstream(scratch.path() / "job-mine/notes.skew") << "the user's";
  StoredStream stream(store, kStream);
  stream.append(identity("running"));
  for (std::uint64_t number = 1; number <= 500; ++number) {
    stream.append(filler(number));
    if (store.full()) store.sweep();
  }
  EXPECT_FALSE(fs::exists(scratch.path() / "job-ended"));
  EXPECT_TRUE(fs::exists(scratch.path() / "job-mine/notes.skew"));
  std::uintmax_t bytes = 0;
  std::uint64_t newest = 0;
  for (const fs::path& part : traces_under(scratch.path() / "job-running")) {
    bytes += fs::file_size(part);
    EXPECT_EQ(chunks_in(part).front(), identity("running"));
    newest = std::max(newest, trace::parse_header(chunks_in(part).back()).number);
  }
  EXPECT_GT(bytes, 50'000U);
  EXPECT_LE(bytes, 100'000U);
  EXPECT_EQ(newest, 500U);
}

TEST(Store, RetentionByAge) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {.age = 3600 * kSecond});
  StoredStream(store, 1).append(identity("old", "h", 1));
  fs::last_write_time(traces_under(scratch.path()).at(0), fs::file_time_type::clock::now() - std::chrono::hours(2));
  StoredStream(store, 2).append(identity("new", "h", 2));
  store.sweep();
  EXPECT_FALSE(fs::exists(scratch.path() / "job-old"));
  EXPECT_TRUE(fs::exists(scratch.path() / "job-new"));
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
  const auto stored = [] { return uplink->await_stored(10 * kMillisecond); };
  std::vector<std::string> expected{identity(), filler(1)};
  uplink->offer(Section::kIdentity, identity());
  uplink->offer(Section::kOperations, filler(1));
  ASSERT_TRUE(eventually(stored));

  collector.reset();
  for (std::uint64_t number = 2; number < 30; ++number) {
    if (uplink->offer(Section::kOperations, filler(number))) expected.push_back(filler(number));
  }
  ASSERT_EQ(expected.size(), 2U + 9);
  EXPECT_FALSE(stored());
  collector.emplace(scratch.path(), collect::ServerSettings{address, key()});
  ASSERT_TRUE(eventually(stored));
  uplink->offer(Section::kOperations, filler(30));
  ASSERT_TRUE(eventually(stored));
  expected.insert(expected.end(), {chunk_of(11, trace::StreamGap{19}, Section::kOperations, kStream), filler(30)});
  EXPECT_EQ(chunks_in(traces_under(scratch.path()).at(0)), expected);

  // A collector that has lost its files is told again whose stream this is.
  collector.emplace(scratch.path() / "empty", collect::ServerSettings{address, key()});
  uplink->offer(Section::kOperations, filler(31));
  ASSERT_TRUE(eventually(stored));
  EXPECT_EQ(chunks_in(traces_under(scratch.path() / "empty").at(0)).front(), identity());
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
  old.send(MessageType::kOpen, wire::encode_number(kStream));
  old.receive(MessageType::kStored);
  old.send(MessageType::kChunk, identity());
  old.receive(MessageType::kStored);
  wire::Client fresh(collector.server.address(), key(), 60 * kSecond);
  fresh.send(MessageType::kOpen, wire::encode_number(kStream));
  EXPECT_EQ(wire::decode_number(fresh.receive(MessageType::kStored)), 1U);
  EXPECT_THROW(old.receive(MessageType::kStored), WireError);
}

}  // namespace
}  // namespace nccl_skew::live
