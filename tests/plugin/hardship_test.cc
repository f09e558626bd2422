// What befalls a job's process: forks, signals, a disk that hangs, and more events than can be written.
#include <sys/mount.h>

#include <csignal>
#include <latch>

#include "plugin/hardships.h"
#include "record/queues.h"

namespace nccl_skew::fake {
namespace {

using trace::Operation;

TEST(Hardship, ADiskThatHangsHoldsUpNeitherCallbacksNorExit) {
  const Outcome outcome = in_a_process([] {
    hang_the_disk();
    Nccl nccl(5);
    // Had each of these waited for the disk, the process would meet its alarm.
    for (int i = 0; i < 200; ++i) {
      void* context = nccl.init(i);
      flood(nccl, context, 0, 5);
      nccl.finalize(context);
    }
    flood(nccl, nccl.init(), 0, 5);
  });
  if (was_not_allowed(outcome)) GTEST_SKIP() << "seccomp is not available";
  EXPECT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_TRUE(outcome.records.empty());
}

TEST(Hardship, WhatADiskMissedWhileItHungIsCounted) {
  constexpr int kCount = 20'000;  // 12 MB, which is more than may wait for the disk
  const Outcome outcome = in_a_process([] {
    const int listener = hang_the_disk();
    Nccl nccl(5);
    void* context = nccl.init();
    for (int first = 0; first < kCount; first += kCount / 4) {
      flood(nccl, context, first, kCount / 4);
      nccl.finalize(context);  // which waits for the writer, though not for the disk
      context = nccl.init();
    }
    let_go(listener);
    await_operations(kCount);
    nccl.finalize(context);
    await_closed();
  });
  if (was_not_allowed(outcome)) GTEST_SKIP() << "seccomp is not available";
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  const Heartbeat last = outcome.all<Heartbeat>().back();
  EXPECT_GT(last.dropped_operations, 0U);
  EXPECT_EQ(outcome.finished().size() + last.dropped_operations, kCount);
  EXPECT_EQ(outcome.warnings(), 1) << outcome.log;
}

TEST(Hardship, WhatOverflowsTheQueuesIsCountedAndDoesNotLookLikeAHang) {
  constexpr int kCount = 14'000;
  const Outcome outcome = in_a_process([] {
    // The writer is stopped in its own warning about graphs.
    const int listener = hold_warnings();
    static std::atomic<int> stage = 0;
    std::thread([listener] {
      answer_calls(listener, [] {
        if (stage == 1) stage = 2;
        while (stage == 2) usleep(1000);
        return 0;
      });
    }).detach();
    Nccl nccl(5);
    void* context = nccl.init();
    await_operations(0);
    stage = 1;
    nccl.start(context, abi::kCollApi, nullptr, {.coll_call = {"AllReduce", 1, "", 0, {}, true}});
    while (stage != 2) usleep(1000);
    flood(nccl, context, 0, kCount);
    stage = 3;
    await_operations(kCount);
    flood(nccl, context, kCount, 1);
    nccl.finalize(context);
    await_closed();
  });
  if (was_not_allowed(outcome)) GTEST_SKIP() << "seccomp is not available";
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  const Heartbeat last = outcome.all<Heartbeat>().back();
  std::uint64_t stamps = 0;
  for (const Operation& op : outcome.finished()) {
    for (const trace::ChannelSpan& span : op.channels) stamps += span.stop ? 2 : 1;
    EXPECT_EQ(op.flags, 0U);
  }
  EXPECT_GT(last.dropped_operations, 0U);
  EXPECT_EQ(last.operations, kCount + 1);
  EXPECT_EQ(outcome.finished().size() + last.dropped_operations, last.operations);
  EXPECT_EQ(stamps + last.dropped_events + last.stray_events, 2 * kChannels * last.operations);
  EXPECT_EQ(outcome.times_said("some are dropped"), 1) << outcome.log;
}

TEST(Hardship, ThreadsBeyondTheLimitAreCounted) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer makes a thousand threads too costly";
  constexpr std::ptrdiff_t kThreads = plugin::QueuePool::kMaxThreads + 6;
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init();
    std::latch all_have_called(kThreads);
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        nccl.run_channel(context, nccl.enqueue(context, i, 1), 0, 10, 20);
        all_have_called.arrive_and_wait();
      });
    }
    threads.clear();
    nccl.finalize(context);
    await_closed();
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_EQ(outcome.finished().size(), kThreads - 6);
  EXPECT_EQ(outcome.all<Heartbeat>().back().dropped_operations, 6U);
}

TEST(Hardship, SigkillLosesAtMostTheLastSecond) {
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init();
    await_operations(0);
    for (int i = 0; i < 190; ++i) {
      flood(nccl, context, i, 1);
      usleep(10'000);
    }
    dprintf(STDERR_FILENO, "killed at %ld\n", raw_now().ns);
    std::raise(SIGKILL);
  });
  const RawTime killed{std::stol(outcome.log.substr(outcome.log.find("killed at") + 10))};
  ASSERT_FALSE(outcome.finished().empty());
  EXPECT_LT(killed - outcome.finished().back().enqueued, kSecond);
  EXPECT_EQ(outcome.finished().size(), outcome.finished().back().serial);
  EXPECT_FALSE(outcome.all<Heartbeat>().back().closed);
}

TEST(Hardship, ForkedLoadersLeaveTheTraceAloneAndMayStartTheirOwn) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers cannot follow a fork of a process with threads";
  const Outcome outcome = in_a_process([] {
    Nccl nccl(5);
    void* context = nccl.init();
    const std::jthread training([&] { flood(nccl, context, 0, 2000); });
    for (int loader = 0; loader < 20; ++loader) {
      const pid_t child = fork();
      if (child == 0) {
        flood(nccl, context, 0, 1);
        nccl.finalize(context);
        if (loader == 0) flood(nccl, nccl.init(5), 0, 1);
        std::exit(0);
      }
      int status = -1;
      if (waitpid(child, &status, 0) != child || status != 0) std::abort();
    }
  });
  ASSERT_EQ(outcome.status, 0) << outcome.log;
  EXPECT_EQ(outcome.files, 2);
  EXPECT_EQ(outcome.finished().size(), 2001U);
}

TEST(Hardship, ItInstallsNoHandlerAndItsThreadsTakeNoSignal) {
  const Outcome outcome = in_a_process([] {
    const auto handlers = [] {
      std::vector<void (*)(int)> all;
      for (int signal = 1; signal < NSIG; ++signal) {
        struct sigaction action {};
        sigaction(signal, nullptr, &action);
        all.push_back(action.sa_handler);
      }
      return all;
    };
    const auto before = handlers();
    Nccl nccl(7);
    flood(nccl, nccl.init(), 0, 1);
    await_operations(1);
    if (handlers() != before) std::abort();
    // Blocked only now, so that a thread of the plugin's that took it would end the process.
    sigset_t terminate;
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &terminate, nullptr);
    kill(getpid(), SIGTERM);
    if (sigwaitinfo(&terminate, nullptr) != SIGTERM) std::abort();
  });
  EXPECT_EQ(outcome.status, 0) << outcome.log;
}

TEST(Hardship, StampsStayOffWhereNcclWouldCrashForLackOfSharedMemory) {
  for (const auto& [version, size, stamped] :
       {std::tuple{6, "size=64m", false}, {6, "size=1g", true}, {7, "size=64m", true}}) {
    const Outcome outcome = in_a_process([&, interface = version, option = size] {
      if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
          mount("small", "/dev/shm", "tmpfs", 0, option) != 0) {
        _exit(kNotAllowed);
      }
      Nccl nccl(interface);
      nccl.init(1, 0, 2, 1);
      if ((nccl.mask & abi::kKernelCh) != 0) dprintf(STDERR_FILENO, "stamped\n");
    });
    if (was_not_allowed(outcome)) GTEST_SKIP() << "a mount namespace needs root";
    EXPECT_EQ(outcome.says("stamped"), stamped);
    EXPECT_EQ(outcome.times_said("unless /dev/shm has 66 MiB free"), stamped ? 0 : 1) << outcome.log;
  }
}

TEST(Hardship, CallbacksMakeNoSystemCall) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers make their own";
  const Outcome outcome = in_a_process([] {
    Nccl nccl(7);
    void* context = nccl.init();
    const pid_t pid = getpid();
    flood(nccl, context, 0, 1);
    // The clock is read in user space, except on hosts whose clock source does not allow it.
    filter_system_calls(
        {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 2, 0),
         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)},
        0);
    flood(nccl, context, 1, 3000);
    for (const int send : {0, 1})
      nccl.run_transfer(context, nccl.enqueue(context, 3001 + send), {pid, 0, 2, 9, 64, send});
    nccl.start(context, abi::kP2p, nullptr, {.p2p = {"Send", nullptr, "ncclInt8", 1, 3, 1}});
    _exit(0);
  });
  if (was_not_allowed(outcome)) GTEST_SKIP() << "seccomp is not available";
  EXPECT_EQ(outcome.status, 0) << outcome.log;
}

}  // namespace
}  // namespace nccl_skew::fake
