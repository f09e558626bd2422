// Ways to make a process's life hard.
#pragma once

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <random>
#include <thread>

#include "plugin/fake_nccl.h"

namespace nccl_skew::fake {

using trace::Heartbeat;

inline constexpr int kNotAllowed = 77;

// For this thread and those that it starts.
inline int filter_system_calls(std::vector<sock_filter> code, unsigned flags) {
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
  if (result < 0) _exit(kNotAllowed);
  return static_cast<int>(result);
}
// In CI every test of safety must run, so there the status fails it.
inline bool was_not_allowed(const Outcome& outcome) {
  return environment("NCCL_SKEW_TEST_STRICT").empty() && WIFEXITED(outcome.status) &&
         WEXITSTATUS(outcome.status) == kNotAllowed;
}

#ifdef SECCOMP_USER_NOTIF_FLAG_CONTINUE
// From here, the calls that pass `tests` block in the kernel until they are answered through the result.
inline int hold_calls(std::vector<sock_filter> tests) {
  tests.insert(tests.begin(), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
  tests.insert(tests.end(),
               {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)});
  return filter_system_calls(tests, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

// Each call fails with the errno that it gets, or goes on.
inline void answer_calls(int listener, const std::function<int()>& next_error) {
  for (seccomp_notif call{}; ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0; call = {}) {
    const int error = next_error();
    seccomp_notif_resp answer{call.id, 0, -error,
                              error == 0 ? static_cast<unsigned>(SECCOMP_USER_NOTIF_FLAG_CONTINUE) : 0};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

inline int hold_thread_starts() {
  return hold_calls(
      {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1)});
}
#else  // kernel headers from before Linux 5.5
inline int hold_calls(const std::vector<sock_filter>& /*tests*/) { _exit(kNotAllowed); }
inline void answer_calls(int /*listener*/, const std::function<int()>& /*next_error*/) {}
inline int hold_thread_starts() { _exit(kNotAllowed); }
#endif

// A chunk's write blocks, as on a hard NFS mount.
inline int hang_the_disk() {
  return hold_calls({BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 5),
                     BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])),
                     BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, STDERR_FILENO, 0, 3),
                     BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                     BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, trace::kHeaderBytes, 0, 1)});
}

inline void let_go(int listener) {
  std::thread([listener] { answer_calls(listener, [] { return 0; }); }).detach();
}

// The plugin asks whether standard error has room before it writes there.
inline int hold_warnings() {
#ifdef SYS_poll
  constexpr unsigned kPoll = SYS_poll;
#else
  constexpr unsigned kPoll = SYS_ppoll;
#endif
  return hold_calls({BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kPoll, 0, 1)});
}

inline constexpr int kChannels = 32;

// With stamps that do not compress.
inline void flood(Nccl& nccl, void* context, int first, int count) {
  std::mt19937_64 random(first);
  for (int i = first; i < first + count; ++i) {
    void* coll = nccl.enqueue(context, i, kChannels);
    for (std::uint8_t channel = 0; channel < kChannels; ++channel)
      nccl.run_channel(context, coll, channel, random() | 1, random() | 1);
  }
}

inline void await_operations(std::uint64_t count) {
  await_trace([&](const Outcome& so_far) {
    return !so_far.all<Heartbeat>().empty() && so_far.all<Heartbeat>().back().operations >= count;
  });
}

inline void fill_stderr() {
  int ends[2];
  if (pipe2(ends, O_NONBLOCK) != 0) std::abort();
  while (write(ends[1], ".", 1) == 1) {
  }
  fcntl(ends[1], F_SETFL, 0);
  dup2(ends[1], STDERR_FILENO);
}

}  // namespace nccl_skew::fake
