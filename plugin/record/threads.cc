#include "record/threads.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <system_error>

namespace nccl_skew::plugin {

Threads::Threads() {
  const int error = pthread_key_create(&key_, [](void* ending) {
    auto& state = *static_cast<ThreadState*>(ending);
    state.owner = nullptr;
    state.queue->release();
  });
  if (error != 0) throw std::system_error(error, std::generic_category(), "pthread_key_create");
}

ThreadState* Threads::look_up() {
  if (void* known = pthread_getspecific(key_)) return static_cast<ThreadState*>(known);
  QueuePool::Queue* queue = queues_.claim(likely_place());
  if (queue == nullptr) return nullptr;
  const auto place = static_cast<std::uint32_t>(queue - &queues_.at(0));
  ThreadState& state = states_[place];
  if (pthread_setspecific(key_, &state) != 0) {
    queue->release();
    return nullptr;
  }
  state.queue = queue;
  state.launching = {};
  state.broadcast_root = -1;
  state.id = static_cast<pid_t>(syscall(SYS_gettid));
  state.launches = false;
  state.entered = false;
  state.transfers = {.first = static_cast<std::uint32_t>(place * (Progress::kPlaces / QueuePool::kMaxThreads))};
  state.untimed = {};
  state.edges = {};
  state.names = {};
  state.owner = __builtin_thread_pointer();
  return &state;
}

std::vector<pid_t> Threads::launchers() const {
  std::vector<pid_t> found;
  for (const ThreadState& state : states_) {
    if (state.launches && state.owner != nullptr) found.push_back(state.id);
  }
  return found;
}

}  // namespace nccl_skew::plugin
