// What befalls a job's process: forks, signals, a disk that hangs, and more events than can be written.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <latch>
#include <random>
#include <thread>

#include "plugin/fake_nccl.h"
#include "record/queues.h"

namespace nccl_skew::fake {
namespace {

using trace::Heartbeat;
using trace::Operation;

constexpr int kNotAllowed = 77;

// For this thread and those that it starts.
int filter_system_calls(std::vector<sock_filter> code, unsigned flags) {
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
  if (result < 0) _exit(kNotAllowed);
  return static_cast<int>(result);
}
bool was_not_allowed(const Outcome& outcome) {
  return WIFEXITED(outcome.status) && WEXITSTATUS(outcome.status) == kNotAllowed;
}

#ifdef SECCOMP_USER_NOTIF_FLAG_CONTINUE
// From here a chunk's write blocks in the kernel, as on a hard NFS mount, until it is let through by the result.
int hang_the_disk() {
  return filter_system_calls(
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 5),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])),
       BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, STDERR_FILENO, 0, 3),
       BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
       BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, trace::kHeaderBytes, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)},
      SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

void mend_the_disk(int listener) {
  std::thread([listener] {
    for (seccomp_notif call{}; ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0; call = {}) {
      seccomp_notif_resp go_on{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
      ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on);
    }
  }).detach();
}
#else  // kernel headers from before Linux 5.5
int hang_the_disk() { _exit(kNotAllowed); }
void mend_the_disk(int /*listener*/) {}
#endif

constexpr int kChannels = 32;

// With stamps that do not compress.
void flood(Nccl& nccl, void* context, int first, int count) {
  std::mt19937_64 random(first);
  for (int i = first; i < first + count; ++i) {
    void* coll = nccl.enqueue(context, i, kChannels);
    for (std::uint8_t channel = 0; channel < kChannels; ++channel)
      nccl.run_channel(context, coll, channel, random() | 1, random() | 1);
  }
}

void await_operations(std::uint64_t count) {
  await_trace([&](const Outcome& so_far) {
    return !so_far.all<Heartbeat>().empty() && so_far.all<Heartbeat>().back().operations >= count;
  });
}

void await_blocked_on_stderr() {
  for (;; usleep(10'000)) {
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      // By the first argument alone: under qemu-user the call has another architecture's number.
      const std::string call = read_small_file(task.path() / "syscall");
      if (call.substr(call.find(' ') + 1).starts_with("0x2 ")) return;
    }
  }
}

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
    mend_the_disk(listener);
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
    // The writer is stopped by its own warning about graphs, on a standard error that nobody reads.
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) != 0) std::abort();
    while (write(ends[1], ".", 1) == 1) {
    }
    fcntl(ends[1], F_SETFL, 0);
    Nccl nccl(5);
    void* context = nccl.init();
    await_operations(0);
    const int log = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    nccl.start(context, abi::kCollApi, nullptr, {.coll_call = {"AllReduce", 1, "", 0, {}, true}});
    await_blocked_on_stderr();
    flood(nccl, context, 0, kCount);
    dup2(log, STDERR_FILENO);
    close(ends[0]);
    await_operations(kCount);
    flood(nccl, context, kCount, 1);
    nccl.finalize(context);
    await_closed();
  });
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
