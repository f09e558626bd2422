#include <gtest/gtest.h>

#include <random>

#include "nccl_skew/trace/chunk.h"
#include "nccl_skew/trace/codec.h"

namespace nccl_skew::trace {
namespace {

std::vector<Record> decode(std::string_view bytes) {
  std::vector<Record> records;
  decode_records(bytes, [&](Record& record) { records.push_back(record); });
  return records;
}

Operation random_operation(std::mt19937_64& random) {
  // Small steps, zeros and garbage, since NCCL passes on all three.
  const auto stamp = [&] {
    return static_cast<Nanos>(random() % 4 == 0 ? random() * (random() % 2)
                                                : 1'800'000'000'000'000'000 + random() % 999 * 32);
  };
  Operation op{.serial = random() % 1000,
               .communicator = static_cast<std::uint32_t>(random() % 9),
               .function = Function::kSend,
               .sequence = random(),
               .peer = -1,
               .bytes = random(),
               .batch = random() % 1000,
               .tag = random(),
               .called = {stamp()},
               .seen = {stamp()},
               .cuda_stream = static_cast<std::uint32_t>(random() % 4096)};
  for (std::uint64_t i = 0, count = random() % 20, stride = 1 + random() % 2; i < count; ++i) {
    op.channels.push_back({static_cast<std::uint8_t>(i * stride), {stamp()}, {stamp()}});
  }
  if (random() % 2 == 0) op.phases.push_back({1, 2, {stamp()}, {stamp()}});
  return op;
}

TEST(Codec, OperationsAndTransfersSurviveExactly) {
  std::mt19937_64 random(1);
  RecordEncoder encoder;
  std::vector<Operation> written;
  for (int i = 0; i < 500; ++i) encoder.add(written.emplace_back(random_operation(random)));
  const Transfer transfer{7, 1234, 3, 1, true, 9, {{0, 4096, {100}, {}}, {1, 8, {90}, {250}}}};
  encoder.add(transfer);

  const std::vector<Record> read = decode(encoder.bytes());
  ASSERT_EQ(read.size(), written.size() + 1);
  for (std::size_t i = 0; i < written.size(); ++i) ASSERT_TRUE(std::get<Operation>(read[i]) == written[i]) << i;
  EXPECT_TRUE(std::get<Transfer>(read.back()) == transfer);
}

TEST(Codec, ChannelsOfAnyNumberAndSpreadSurvive) {
  std::mt19937_64 random(2);
  for (int round = 0; round < 2000; ++round) {
    Operation op;
    const std::uint64_t spread = std::uint64_t{1} << random() % 18;
    const auto stamp = [&] { return GpuTime{kSecond + static_cast<Nanos>(random() % spread)}; };
    for (std::uint64_t i = 0, count = random() % 130; i < count; ++i)
      op.channels.push_back({static_cast<std::uint8_t>(i), stamp(), stamp()});
    RecordEncoder encoder;
    encoder.add(op);
    ASSERT_TRUE(std::get<Operation>(decode(encoder.bytes()).at(0)) == op) << round;
  }
}

TEST(Codec, SkipsUnknownKindsAndLaterFields) {
  using namespace std::string_literals;
  const std::string unknown_kind = "\x63\x03xyz";
  const std::string gpu_with_more = "\x02\x07\x05\x01U\x00\x40\x11\x22"s;
  const std::string gpu_with_less = "\x02\x01\x06";
  const std::vector<Record> read = decode(unknown_kind + gpu_with_more + gpu_with_less);
  ASSERT_EQ(read.size(), 2U);
  EXPECT_EQ(std::get<Gpu>(read[0]).uuid, "U");
  EXPECT_EQ(std::get<Gpu>(read[0]).tick_ns, 32);
  EXPECT_EQ(std::get<Gpu>(read[1]).index, 6U);
  EXPECT_EQ(std::get<Gpu>(read[1]).tick_ns, Gpu().tick_ns);
}

TEST(Codec, ListItemsMayGainAndLackFields) {
  using namespace std::string_literals;
  const std::string step_with_more = "\x06\x07\x08\x00\x00\x11\x22"s;
  const std::string step_with_less = "\x01\x09";
  const std::string body = "\x01\x00\x02\x03\x01\x04\x02"s + step_with_more + step_with_less + "\x05";
  const std::vector<Record> read = decode("\x0a"s + static_cast<char>(body.size()) + body);
  EXPECT_TRUE(std::get<Transfer>(read.at(0)) == (Transfer{1, 0, 1, 3, true, 4, {{7, 8}, {9}}, 5}));
}

TEST(Codec, LongListItemsSurvive) {
  const Process process{.settings = {{"A", std::string(20'000, 'b')}, {"C", "d"}}};
  RecordEncoder encoder;
  encoder.add(process);
  EXPECT_TRUE(std::get<Process>(decode(encoder.bytes()).at(0)).settings == process.settings);
}

TEST(Codec, MangledRecordsAreReadOrRefused) {
  std::mt19937_64 random(2);
  RecordEncoder encoder;
  encoder.add(Process{.host = "node", .settings = {{"A", "b"}}});
  for (int i = 0; i < 5; ++i) encoder.add(random_operation(random));
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes(encoder.bytes());
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      decode(bytes);
    } catch (const FormatError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(Chunk, AnyFlippedBitOrCutIsNoticed) {
  const std::string records = "some records, some records, some records";
  const std::string chunk = ChunkPacker().pack({Section::kClocks, 11, 5, {100}, {200}}, records);
  ASSERT_EQ(unpack(chunk), records);
  EXPECT_EQ(parse_header(chunk).number, 5U);
  for (std::size_t bit = 0; bit < 8 * chunk.size(); ++bit) {
    std::string damaged = chunk;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    EXPECT_THROW(unpack(damaged), FormatError) << bit;
    EXPECT_THROW(unpack(chunk.substr(0, bit / 8)), FormatError);
  }
}

}  // namespace
}  // namespace nccl_skew::trace
