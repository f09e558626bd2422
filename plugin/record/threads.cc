#include "record/threads.h"

#include <system_error>

namespace nccl_skew::plugin {

Threads::Threads(QueuePool& queues) : queues_(queues) {
  const int error = pthread_key_create(&key_, [](void* ending) {
    auto& state = *static_cast<ThreadState*>(ending);
    state.owner = nullptr;
    state.queue->release();
  });
  if (error != 0) throw std::system_error(error, std::generic_category(), "pthread_key_create");
}

ThreadState* Threads::look_up() {
  void* self = __builtin_thread_pointer();
  auto* state = static_cast<ThreadState*>(pthread_getspecific(key_));
  if (state == nullptr) {
    QueuePool::Queue* queue = queues_.claim();
    if (queue == nullptr) return nullptr;
    if (state = &states_[queues_.index_of(*queue)]; pthread_setspecific(key_, state) != 0) {
      queue->release();
      return nullptr;
    }
    state->queue = queue;
    state->launching = {};
    state->polling = {};
    state->owner = self;
  }
  // Two threads that took a shortcut from each other in turn would both be slower than with none.
  const ThreadState* other = shortcut(self).load();
  const void* holder = other != nullptr ? other->owner.load() : nullptr;
  if (holder == nullptr || &shortcut(holder) != &shortcut(self)) shortcut(self) = state;
  return state;
}

}  // namespace nccl_skew::plugin
