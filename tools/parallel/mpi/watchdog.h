// Ends the process when a call that cannot be interrupted does not return.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "launcher.h"

namespace nccl_skew::mpi {

// Runs what before_forced_exit was given.
void clean_up();
[[noreturn]] void force_exit(int status);

// Counts only the time in which this process ran, so that a job that is suspended and resumed has lost none.
class Stopwatch {
 public:
  // To be read several times a second.
  Seconds read();

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  Seconds total_{};
};

class Watchdog {
 public:
  explicit Watchdog(const Launch& launch);

  // Unless called again within `limit`, the process says `complaint`, if there is one, and exits with `status`.
  void expect(Seconds limit, std::string_view complaint, int status = 1);

 private:
  void watch(const std::stop_token& stop);

  const Launch& launch_;
  std::mutex mutex_;
  std::condition_variable_any stopped_;
  Stopwatch since_;
  Seconds limit_ = Seconds::max();
  std::string complaint_;
  int status_ = 1;
  std::jthread thread_;
};

}  // namespace nccl_skew::mpi
