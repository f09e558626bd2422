// What each of NCCL's threads keeps from one callback to the next.
//
// It is not thread_local. In a library that was opened at run time that costs a call into the loader, which may
// allocate and, before glibc 2.39, stays on its slow path once the process has opened another such library.
#pragma once

#include <pthread.h>

#include <vector>

#include "record/events.h"
#include "record/progress.h"
#include "record/queues.h"

namespace nccl_skew::plugin {

struct alignas(64) ThreadState {
  std::atomic<void*> owner{nullptr};       // its thread pointer
  std::array<std::uint64_t, 2> untimed{};  // the operation whose further starts, and stops, need no time
  QueuePool::Queue* queue = nullptr;

  Progress::Cursor transfers;

  // Of channels' starts, and of their stops.
  struct Edge {
    std::uint32_t allowance = 0;  // of further stamps to time
    GpuTime timed;                // the last stamp that was
    RawTime timed_at;
    RawTime allowed_at;
  };
  std::array<Edge, 2> edges;

  struct Launching {
    Handle context;  // of the last launch, until its group of operations has been announced
    RawTime launched;
    std::uint64_t batch = 0;
    std::uint64_t ordinal = 0;  // of the batch's first operation
    bool in_group = false;
  } launching;
  std::int32_t broadcast_root = -1;  // in this group of calls
  bool entered = false;              // the burst switch, for this group of calls
  std::atomic<pid_t> id{0};
  std::atomic<bool> launches{false};

  // NCCL's names are literals, so one at the same address as last time needs no reading.
  template <auto kLookUp>
  class LastName {
   public:
    auto operator()(const char* name) {
      if (name != name_ || name == nullptr) meaning_ = kLookUp(name_ = name);
      return meaning_;
    }

   private:
    const char* name_ = nullptr;
    decltype(kLookUp(nullptr)) meaning_{};
  };
  struct Names {
    LastName<function_named> function;
    LastName<element_bytes> width;
    LastName<algorithm_named> algorithm;
    LastName<protocol_named> protocol;
  } names;
};

class Threads {
 public:
  Threads();

  // A thread's state and queue are at a place that its address suggests, unless another thread had that already.
  static std::size_t likely_place() {
    static_assert(QueuePool::kMaxThreads == 1 << 10);
    return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer()) * 0x9e3779b97f4a7c15 >> (64 - 10);
  }
  bool is_at(std::size_t place) const {
    return states_[place].owner.load(std::memory_order_relaxed) == __builtin_thread_pointer();
  }
  ThreadState& state_at(std::size_t place) { return states_[place]; }
  QueuePool::Queue& queue_at(std::size_t place) { return queues_.at(place); }

  // Null when there are too many threads.
  ThreadState* current() { return is_at(likely_place()) ? &states_[likely_place()] : look_up(); }

  // The ids of those that have called NCCL or launched its kernels. Any thread may ask.
  std::vector<pid_t> launchers() const;

  // For the writer only.
  std::size_t drain(const QueuePool::Consumer& consume, std::uint32_t blocks) { return queues_.drain(consume, blocks); }

 private:
  ThreadState* look_up();

  QueuePool queues_;
  pthread_key_t key_{};
  std::array<ThreadState, QueuePool::kMaxThreads> states_;
};

}  // namespace nccl_skew::plugin
