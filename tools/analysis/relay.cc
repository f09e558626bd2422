#include "relay.h"

namespace nccl_skew {

void Relay::change(const auto& how) {
  const std::scoped_lock lock(mutex_);
  how();
  changed_.notify_all();
}

void Relay::post(std::function<void()> task, bool heavy) {
  constexpr std::size_t kMostTasks = 4096;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return broken_ || (tasks_.size() < kMostTasks && !(heavy && heavy_)); });
  if (broken_) throw Broken();
  tasks_.push_back({std::move(task), heavy});
  heavy_ = heavy_ || heavy;
  changed_.notify_all();
}

void Relay::close() {
  change([&] { closed_ = true; });
}

void Relay::give_up() {
  change([&] { broken_ = true; });
}

void Relay::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return broken_ || closed_ || !tasks_.empty(); });
    if (broken_) throw Broken();
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    lock.unlock();
    task.run();
    task.run = nullptr;
    change([&] {
      tasks_.pop_front();
      heavy_ = heavy_ && !task.heavy;
    });
  }
}

}  // namespace nccl_skew
