#include "collect/store/store.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <random>
#include <set>

#include "collect/chunks.h"
#include "collect/made_up_chunks.h"
#include "sim/scratch.h"
#include "util/error.h"

namespace nccl_skew::live {
namespace {

namespace fs = std::filesystem;
using collect::Store;
using collect::StoredStream;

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
    stream.take_unsynced();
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

std::set<std::string> chunks_under(const fs::path& folder) {
  std::set<std::string> all;
  for (const fs::path& part : traces_under(folder)) {
    for (const std::string& chunk : chunks_in(part)) all.insert(chunk);
  }
  return all;
}

// What was not synced may be cut anywhere or have holes, also in a part that has only just begun.
TEST(Store, WhateverAPowerCutLeavesTheTraceEndsWhole) {
  constexpr std::uint64_t kChunks = 60;
  const auto chunk = [](std::uint64_t number) { return number == 0 ? identity() : filler(number); };
  std::set<std::string> expected;
  for (std::uint64_t number = 0; number < kChunks; ++number) expected.insert(chunk(number));
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const sim::Scratch scratch;
    Store store(scratch.path(), {.bytes = 70'000});
    const std::uint64_t acknowledged = 1 + random() % 40;
    {
      StoredStream stream(store, kStream);
      for (std::uint64_t number = 0; number < acknowledged + 6; ++number) {
        if (number <= acknowledged && (number == acknowledged || random() % 3 == 0)) stream.take_unsynced();
        stream.append(chunk(number));
      }
      const collect::Unsynced tail = stream.take_unsynced().value();
      const auto size = static_cast<std::uint64_t>(lseek(tail.file->get(), 0, SEEK_END));
      const std::uint64_t at = tail.synced_bytes + random() % (seed % 4 < 2 ? 120 : size - tail.synced_bytes);
      ASSERT_EQ(seed % 2 == 0 ? ftruncate(tail.file->get(), static_cast<off_t>(at))
                              : collect::write_at(tail.file->get(), std::string(300, '\0'), at),
                0);
    }
    StoredStream stream(store, kStream);
    ASSERT_GE(stream.next(), acknowledged) << seed;
    while (stream.next() < kChunks) stream.append(chunk(stream.next()));
    ASSERT_EQ(chunks_under(scratch.path()), expected) << seed;
  }
}

TEST(Store, AFailedListingLosesNoTrace) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {});
  {
    StoredStream stream(store, kStream);
    for (const std::string& chunk : {identity(), filler(1)}) stream.append(chunk);
  }
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  store.sweep();
  setrlimit(RLIMIT_NOFILE, &usual);
  StoredStream stream(store, kStream);
  for (const std::string& chunk : {identity(), filler(2)}) stream.append(chunk);
  EXPECT_EQ(chunks_under(scratch.path()), (std::set{identity(), filler(1), filler(2)}));
}

TEST(Store, AFileThatItDidNotListIsNotReplaced) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {});
  fs::create_directory(scratch.path() / "job-j");
  std::ofstream(scratch.path() / "job-j/h.0.0000000000000abc.skew") << identity() << filler(1);
  StoredStream(store, kStream).append(identity());
  EXPECT_EQ(chunks_under(scratch.path()), (std::set{identity(), filler(1)}));
}

TEST(Store, ARankThatWaitedForItsFirstCommunicatorJoinsTheOthersFolder) {
  const sim::Scratch scratch;
  Store store(scratch.path(), {});
  trace::RecordEncoder records;
  records.add(trace::Process{.host = "h"});
  records.add(trace::Rendezvous{.index = 1, .id = 7, .size = 2});
  StoredStream stream(store, kStream);
  stream.append(trace::ChunkPacker().pack({Section::kIdentity, kStream}, records.bytes()));
  stream.append(
      chunk_of(1, trace::Communicator{.index = 1, .id = 0xfeedULL << 48, .size = 2}, Section::kIdentity, kStream));
  stream.append(filler(2));
  EXPECT_EQ(traces_under(scratch.path()), std::vector{scratch.path() / "job-feed0000/h.0.0000000000000abc.skew"});
  EXPECT_EQ(chunks_under(scratch.path()).size(), 3U);
}

}  // namespace
}  // namespace nccl_skew::live
