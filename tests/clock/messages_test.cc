// The states of ptp4l that the real one reaches only by steering a clock, from a stand-in on a socket of our own.
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "nccl_skew/clock/daemon.h"
#include "nccl_skew/file.h"
#include "nccl_skew/host_turn.h"
#include "sim/scratch.h"

namespace nccl_skew::clock {
namespace {

using trace::SyncState;
using enum PtpDataSet;

std::string reply(PtpDataSet set, const std::string& data) {
  std::string bytes = ptp_question({}, set) + data;
  bytes[46] = 2;
  bytes[51] = static_cast<char>(2 + data.size());
  return bytes;
}

class StandIn {
 public:
  StandIn() {
    sockaddr_un address{.sun_family = AF_UNIX};
    path().copy(address.sun_path, sizeof address.sun_path - 1);
    EXPECT_EQ(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    set(kDefault, 3, 1);
    set(kPort, 10, PtpPort::kFollower);
    set(kParent, 19, 6);
    set(kTimeProperties, 2, 8);
    set(kPortProperties, 11, 1);
    set(kPortHardwareClock, 13, 3);
    set(kCurrent, 15, 200);
    for (const auto& [offset, value] : {std::pair{7, 40}, {15, 1}, {41, 1}, {42, 0xab}})
      set(kTimeStatus, offset, value);
    thread_ = std::thread([this] { serve(); });
  }
  ~StandIn() {
    shutdown(socket_.get(), SHUT_RDWR);
    thread_.join();
  }

  std::string path() const { return std::string(scratch_.path()) + "/ptp4l"; }
  void set(PtpDataSet which, int offset, int value) {
    const std::lock_guard lock(mutex_);
    data_.try_emplace(which, 50, '\0').first->second[offset] = static_cast<char>(value);
  }

 private:
  void serve() {
    unsigned char question[64];
    sockaddr_un from{};
    for (socklen_t size = sizeof from;
         recvfrom(socket_.get(), question, sizeof question, 0, reinterpret_cast<sockaddr*>(&from), &size) > 0;
         size = sizeof from) {
      EXPECT_EQ(question[46], 0) << "only GET may be sent";
      const auto which = static_cast<PtpDataSet>(question[52] << 8 | question[53]);
      const std::lock_guard lock(mutex_);
      const std::string bytes = reply(which, data_[which]);
      sendto(socket_.get(), bytes.data(), bytes.size(), 0, reinterpret_cast<sockaddr*>(&from), size);
    }
  }

  sim::Scratch scratch_;
  FileDescriptor socket_{socket(AF_UNIX, SOCK_DGRAM, 0)};
  std::mutex mutex_;
  std::map<PtpDataSet, std::string> data_;
  std::thread thread_;
};

// A loaded machine can make the stand-in miss a deadline.
Claim answer(Ptp4lWatch& watch) {
  for (;;) {
    if (auto claim = watch.ask()) return *claim;
    usleep(100'000);
  }
}

TEST(Ptp4l, ALockedFollowerGivesItsClaimAndItsClock) {
  const StandIn daemon;
  Ptp4lWatch watch(daemon.path());
  const Claim claim = answer(watch);
  EXPECT_EQ(claim.status.state, SyncState::kLocked);
  EXPECT_EQ(claim.status.source, trace::ClockSource::kPhc);
  EXPECT_EQ(claim.status.timescale, trace::Timescale::kTai);
  EXPECT_EQ(claim.status.offset_ns, 40);
  EXPECT_EQ(claim.status.path_delay_ns, 200);
  EXPECT_EQ(claim.status.grandmaster, "ab0000.0000.000000");
  EXPECT_EQ(claim.phc_index, 3);
}

TEST(Ptp4l, ALostLockOrAGrandmasterWithoutItsSourceIsHoldover) {
  StandIn daemon;
  Ptp4lWatch watch(daemon.path());
  ASSERT_EQ(answer(watch).status.state, SyncState::kLocked);
  daemon.set(kParent, 19, 7);
  EXPECT_EQ(answer(watch).status.state, SyncState::kHoldover);
  daemon.set(kParent, 19, 6);
  daemon.set(kPort, 10, 4);
  EXPECT_EQ(answer(watch).status.state, SyncState::kHoldover);
  Ptp4lWatch newcomer(daemon.path());
  EXPECT_EQ(answer(newcomer).status.state, SyncState::kUnlocked);
}

TEST(Ptp4l, AnOffsetThatNoSyncMessageRenewsIsHoldover) {
  StandIn daemon;
  daemon.set(kPort, 22, -3);
  Ptp4lWatch watch(daemon.path());
  ASSERT_EQ(answer(watch).status.state, SyncState::kLocked);
  usleep(2'100'000);
  EXPECT_EQ(answer(watch).status.state, SyncState::kHoldover);
  daemon.set(kTimeStatus, 15, 2);
  EXPECT_EQ(answer(watch).status.state, SyncState::kLocked);
}

TEST(Ptp4l, AReplyThatIsCutShortSaysNothing) {
  const std::string whole = reply(kTimeStatus, std::string(50, '\1'));
  PtpFacts facts;
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(read_ptp_reply(whole.substr(0, size), facts));
  EXPECT_FALSE(read_ptp_reply(reply(kTimeStatus, std::string(49, '\1')), facts));
  EXPECT_FALSE(facts.has_time_status);
  EXPECT_EQ(read_ptp_reply(whole, facts), kTimeStatus);
}

TEST(HostTurn, PassesOnAndIsNotKeptByAForkedChild) {
  const std::string name = "test " + std::to_string(getpid());
  HostTurn first(name);
  HostTurn second(name);
  ASSERT_TRUE(first.held());
  EXPECT_FALSE(second.held());
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  char byte = 0;
  const pid_t child = fork();
  if (child == 0) _exit(write(ends[1], &byte, 1) + read(ends[1], &byte, 1) == 2 ? 0 : 1);
  ASSERT_EQ(read(ends[0], &byte, 1), 1);
  first.release();
  EXPECT_TRUE(second.held());
  ASSERT_EQ(write(ends[0], &byte, 1), 1);
  waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace nccl_skew::clock
