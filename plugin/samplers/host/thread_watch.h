// What the kernel counts for one of this process's threads.
#pragma once

#include <sys/types.h>

#include <optional>

#include "nccl_skew/trace/records.h"

namespace nccl_skew::plugin {

class ThreadWatch {
 public:
  explicit ThreadWatch(pid_t thread);

  pid_t thread() const { return thread_; }
  // Since the last time, which was `elapsed` ago. Nothing once the thread has ended, or if the kernel does not tell.
  std::optional<trace::ThreadSample> sample(Nanos elapsed);

 private:
  struct Reading {
    Nanos ran = 0;
    Nanos queued = 0;

    std::uint64_t minor_faults = 0;
    std::uint64_t major_faults = 0;
    bool blocked = false;  // in an uninterruptible sleep, and not for a device's driver
  };
  std::optional<Reading> read() const;

  pid_t thread_;
  std::string folder_;

  std::optional<Reading> last_;
};

}  // namespace nccl_skew::plugin
