// Hands one thread's tasks to another, in order.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace nccl_skew {

class Relay {
 public:
  // Thrown on one side when the other has given up.
  struct Broken : std::exception {};

  // A `heavy` task holds much memory, so it waits until the last heavy one is done.
  void post(std::function<void()> task, bool heavy);
  // No more will be posted.
  void close();
  // Runs tasks until it is closed and all are done.
  void serve();
  // For either side.
  void give_up();

 private:
  struct Task {
    std::function<void()> run;
    bool heavy;
  };
  void change(const auto& how);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;  // the first stays while it runs
  bool heavy_ = false;      // one of them is
  bool closed_ = false;
  bool broken_ = false;
};

}  // namespace nccl_skew
