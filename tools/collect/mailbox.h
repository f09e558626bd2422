// Carries items from some threads to another, up to a limit.
#pragma once

#include <chrono>
#include <mutex>
#include <utility>
#include <vector>

#include "nccl_skew/condition.h"
#include "nccl_skew/time.h"

namespace nccl_skew::collect {

template <class Item>
class Mailbox {
 public:
  explicit Mailbox(std::size_t capacity) : capacity_(capacity) {}

  // False if it is full. An item of no weight always fits.
  bool post(Item item, std::size_t weight = 1) {
    const std::lock_guard lock(mutex_);
    if (weight_ + weight > capacity_) return false;
    weight_ += weight;
    items_.push_back(std::move(item));
    posted_.notify_all();
    return true;
  }

  // Everything, as soon as there is something or the time is up.
  std::vector<Item> take(Nanos patience = 0) {
    std::unique_lock lock(mutex_);
    posted_.wait_for(lock, std::chrono::nanoseconds(patience), [&] { return !items_.empty(); });
    weight_ = 0;
    return std::exchange(items_, {});
  }

 private:
  const std::size_t capacity_;
  std::mutex mutex_;
  Condition posted_;
  std::vector<Item> items_;
  std::size_t weight_ = 0;
};

}  // namespace nccl_skew::collect
