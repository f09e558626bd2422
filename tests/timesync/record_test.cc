#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "sim/scratch.h"
#include "text/format.h"
#include "timesync/audit/audit.h"
#include "timesync/uplink/uplink.h"

namespace nccl_skew::timesync {
namespace {

class Record : public testing::Test {
 protected:
  Record() { setenv("HOME", home_.path().c_str(), 1); }  // NOLINT(concurrency-mt-unsafe)

  // The error is 5 µs, but 300 µs from the 20th second to the 29th.
  void watch(const HostRecord& record, int from, int to, bool close = true) const {
    RecordWriter writer(record, 3600 * kSecond);
    for (int second = from; second < to; ++second) {
      const bool off = second / 10 == 2;
      writer.add({.at_ns = (start_ + second * kSecond).ns,
                  .raw_ns = second * kSecond,
                  .daemon = "ptp4l",
                  .state = "locked",
                  .source = "a",
                  .offset_ns = off ? 290'000 : 9,
                  .error_ns = off ? 300'000 : 5000},
                 false);
    }
    if (close) writer.close();
  }
  HostAudit audited(const HostRecord& record) const { return audit({record}, {100 * kMicrosecond}).hosts.front(); }
  std::string first_fault() const { return audited(record_).faults.empty() ? "" : audited(record_).faults.front(); }
  void replace_lines(const std::vector<std::string>& lines) const {
    std::ofstream file(record_.files().front());
    for (const std::string& line : lines) file << line << '\n';
  }

  sim::Scratch home_;
  sim::Scratch root_;
  const HostRecord record_{root_.path(), "node0"};
  const WallTime start_ = system_now() - 20'000 * kSecond;
};

TEST_F(Record, AnAuditHasTheTimeWithinTheLimitEachExcursionAndEachGap) {
  watch(record_, 0, 41);
  watch(record_, 100, 111);
  const HostAudit host = audited(record_);
  EXPECT_EQ(host.faults, std::vector<std::string>());
  EXPECT_EQ(std::pair(host.watched, host.within), std::pair(50 * kSecond, 40 * kSecond));
  ASSERT_EQ(std::pair(host.excursions.size(), host.gaps.size()), std::pair(1UL, 1UL));
  EXPECT_EQ(host.excursions[0].end - host.excursions[0].begin, 10 * kSecond);
  EXPECT_EQ(std::pair(host.excursions[0].why, host.excursions[0].worst),
            std::pair(std::string("offset"), std::optional<Nanos>(300'000)));
  EXPECT_EQ(host.gaps[0].end - host.gaps[0].begin, 60 * kSecond);
}

TEST_F(Record, AnyChangeRemovalOrSwapIsAFault) {
  watch(record_, 0, 33);
  const std::vector<std::string> whole = record_.last_lines(1 << 20);
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::string> lines = whole;
    const std::size_t line = random() % lines.size();
    if (round % 3 == 0) lines[line][random() % lines[line].size()] ^= static_cast<char>(1 << random() % 8);
    if (round % 3 == 1) lines.erase(lines.begin() + static_cast<std::ptrdiff_t>(line));
    if (round % 3 == 2) std::swap(lines[line], lines[(line + 1 + random() % (lines.size() - 1)) % lines.size()]);
    replace_lines(lines);
    ASSERT_NE(first_fault(), "") << round;
  }
}

TEST_F(Record, NoHostCanSpeakForAnother) {
  watch(record_, 0, 10);
  watch({root_.path(), "node1"}, 0, 10);
  Entry entry = read_entry(record_.last_lines(1).back());
  std::ifstream secret(home_.path() / ".config/nccl-skew/time-key-node1");
  const SigningKey other{*std::istream_iterator<std::string>(secret)};
  ASSERT_TRUE(HostRecord(root_.path(), "node1").keyring().knows(other.public_key()));
  entry.previous = hash_of_line(record_.last_lines(1).back());
  ++entry.place.number;
  record_.append(entry.place, write_entry(entry, other), false);
  EXPECT_NE(first_fault().find("is not one of this host's"), std::string::npos);
}

TEST_F(Record, AKeyIsRotatedAndItsRevocationEndsItsHeirs) {
  watch(record_, 0, 10);
  const std::string old = read_entry(record_.last_lines(1).back()).key;
  RecordWriter(record_, kSecond).rotate_key();
  watch(record_, 10, 20);
  EXPECT_EQ(std::pair(first_fault(), audited(record_).keys.size()), std::pair(std::string(), 2UL));
  std::ofstream(record_.keys_path()) << old << " revoked " << format_utc(start_ + 12 * kSecond) << "\r\n";
  EXPECT_NE(first_fault().find("was revoked"), std::string::npos);
  std::ofstream(record_.keys_path(), std::ios::app)
      << read_entry(record_.last_lines(1).back()).key << " # enrolled anew\n";
  EXPECT_EQ(first_fault(), "");
}

TEST_F(Record, ACrashLeavesAGapAndOldFilesGoWithoutAFault) {
  watch(record_, 0, 3700, false);
  std::ofstream(record_.files().back(), std::ios::app) << "12ab";
  EXPECT_EQ(first_fault().substr(0, 24), "missing: the record ends");
  std::filesystem::last_write_time(record_.files().front(),
                                   std::filesystem::file_time_type::clock::now() - std::chrono::hours(2));
  watch(record_, 3800, 4200);
  EXPECT_EQ(record_.files().size(), 1U);
  EXPECT_EQ(first_fault(), "");
  EXPECT_EQ(audited(record_).gaps.size(), 1U);
}

TEST_F(Record, ACollectorKeepsACopyAndRefusesAnotherKey) {
  watch(record_, 0, 40);
  const sim::Scratch copy;
  const auto ask = [&](const HostRecord& from, Place place) {
    return Timekeeper(copy.path(), {}, kSecond, [](const std::string&) {})
        .answer("time 1 node0\n" + from.lines_from(place, 1500));
  };
  Place next;
  for (int round = 0; round < 10; ++round) std::istringstream(ask(record_, next)) >> next.chain >> next.number;
  EXPECT_EQ(audited({copy.path(), "node0"}).last_hash, audited(record_).last_hash);
  EXPECT_EQ(audited({copy.path(), "node0"}).faults, std::vector<std::string>());
  const sim::Scratch stranger;
  std::filesystem::remove_all(home_.path() / ".config");
  watch({stranger.path(), "node0"}, 0, 10);
  EXPECT_THROW(ask({stranger.path(), "node0"}, {}), wire::WireError);
}

}  // namespace
}  // namespace nccl_skew::timesync
