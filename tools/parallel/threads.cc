#include "threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

namespace nccl_skew {
namespace {

std::atomic<std::size_t> g_threads = 0;
thread_local bool t_alone = false;

std::size_t usable_cores() {
  cpu_set_t allowed;
  std::size_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? static_cast<std::size_t>(CPU_COUNT(&allowed))
                          : std::thread::hardware_concurrency();
  std::size_t quota = 0;
  std::size_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0)
    cores = std::min(cores, (quota + period - 1) / period);
  return std::max<std::size_t>(cores, 1);
}

void spread_over(std::size_t most_threads, std::size_t count, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t failed_at = count;
  std::exception_ptr failure;
  const auto run = [&] {
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (index < failed_at) failure = std::current_exception();
        failed_at = std::min(failed_at, index);
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    try {
      while (threads.size() + 1 < std::min(most_threads, count)) threads.emplace_back(run);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
    }
    run();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

std::size_t thread_count() {
  static const std::size_t cores = usable_cores();
  if (t_alone) return 1;
  return g_threads > 0 ? g_threads.load() : cores;
}

void set_thread_count(std::size_t count) { g_threads = count; }

void keep_to_this_thread() { t_alone = true; }

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work) {
  spread_over(thread_count(), count, work);
}

void parallel_reads(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t kFilesForAThread = 64;
  constexpr std::size_t kEnoughThreads = 8;
  spread_over(std::max(thread_count(), std::min(count / kFilesForAThread, kEnoughThreads)), count, work);
}

}  // namespace nccl_skew
