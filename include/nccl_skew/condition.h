// A condition variable whose timeouts follow the monotonic clock. Built for a glibc older than 2.30, the standard one
// follows the system clock, so setting that back by a minute would hold up the plugin's writer for a minute.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <chrono>
#include <ctime>
#include <mutex>

namespace nccl_skew {

class Condition {
 public:
  Condition() {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&handle_, &attributes);
    pthread_condattr_destroy(&attributes);
  }
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;
  ~Condition() { pthread_cond_destroy(&handle_); }

  void notify_all() { pthread_cond_broadcast(&handle_); }

  void wait(std::unique_lock<std::mutex>& lock, const auto& ready) {
    while (!ready()) pthread_cond_wait(&handle_, lock.mutex()->native_handle());
  }

  // Whether `ready` held in the end.
  bool wait_for(std::unique_lock<std::mutex>& lock, std::chrono::nanoseconds limit, const auto& ready) {
    const auto end = std::chrono::steady_clock::now().time_since_epoch() + limit;
    const auto seconds = std::chrono::floor<std::chrono::seconds>(end);
    const timespec deadline{seconds.count(), (end - seconds).count()};
    while (!ready()) {
      if (pthread_cond_timedwait(&handle_, lock.mutex()->native_handle(), &deadline) == ETIMEDOUT) return ready();
    }
    return true;
  }

 private:
  pthread_cond_t handle_{};
};

}  // namespace nccl_skew
