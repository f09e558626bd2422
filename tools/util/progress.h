// How far long work has come. The stages count, and a command may show it.
#pragma once

#include <atomic>
#include <cstdint>

namespace nccl_skew {

struct Progress {
  std::atomic<const char*> task = nullptr;  // a literal, such as "reading"; null between tasks
  std::atomic<std::uint64_t> done = 0;      // in any unit, and from any thread
  std::atomic<std::uint64_t> total = 0;
};

inline Progress g_progress;

// A task, for as long as this lives. One runs at a time.
class ProgressTask {
 public:
  ProgressTask(const char* name, std::uint64_t total) {
    g_progress.done = 0;
    g_progress.total = total;
    g_progress.task = name;
  }
  ProgressTask(const ProgressTask&) = delete;
  ProgressTask& operator=(const ProgressTask&) = delete;
  ~ProgressTask() { g_progress.task = nullptr; }
};

}  // namespace nccl_skew
