// What each of NCCL's threads keeps from one callback to the next.
//
// It is not thread_local. In a library that was opened at run time that costs a call into the loader, which may
// allocate and, before glibc 2.39, stays on its slow path once the process has opened another such library.
#pragma once

#include <pthread.h>

#include "record/events.h"
#include "record/queues.h"

namespace nccl_skew::plugin {

struct alignas(64) ThreadState {
  std::atomic<void*> owner{nullptr};  // its thread pointer
  QueuePool::Queue* queue = nullptr;

  struct Launching {
    Handle context;  // of the last launch, until its group of operations has been announced
    RawTime launched;
    std::uint64_t batch = 0;
    bool in_group = false;
  } launching;

  struct Polling {
    std::uint64_t last_timed = 0;  // which operation's start or stop
    RawTime allowed_at;
    std::uint32_t allowance = 0;  // of further stamps to time
    std::uint64_t transfer = 0;   // the last serial taken from this thread's run of them
  } polling;
};

class Threads {
 public:
  explicit Threads(QueuePool& queues);

  // Null before this thread's first callback, and for a few threads always.
  ThreadState* cached() {
    void* self = __builtin_thread_pointer();
    ThreadState* state = shortcut(self).load(std::memory_order_relaxed);
    return state != nullptr && state->owner.load(std::memory_order_relaxed) == self ? state : nullptr;
  }
  // Null when there are too many threads.
  ThreadState* current() {
    ThreadState* state = cached();
    return state != nullptr ? state : look_up();
  }

 private:
  static constexpr int kShortcutBits = 12;

  std::atomic<ThreadState*>& shortcut(const void* thread) {
    return shortcuts_[reinterpret_cast<std::uintptr_t>(thread) * 0x9e3779b97f4a7c15 >> (64 - kShortcutBits)];
  }
  ThreadState* look_up();

  QueuePool& queues_;
  pthread_key_t key_{};
  std::array<std::atomic<ThreadState*>, 1 << kShortcutBits> shortcuts_{};
  std::array<ThreadState, QueuePool::kMaxThreads> states_;
};

}  // namespace nccl_skew::plugin
