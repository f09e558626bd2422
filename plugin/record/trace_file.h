// Writes chunks to a file from a thread of its own, so that a disk that hangs stops nothing else.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>

#include "nccl_skew/condition.h"
#include "nccl_skew/file.h"
#include "nccl_skew/time.h"

namespace nccl_skew::plugin {

// Its thread never ends, so it must never be destroyed.
class TraceFile {
 public:
  static constexpr std::size_t kMaxBacklogBytes = std::size_t{8} << 20;

  // With an empty directory, ./nccl-skew-traces is tried, and then the temporary folder. `name` ends in .skew.
  TraceFile(std::string directory, std::string name);

  // False when the chunk is lost: the file failed, or the backlog is full and the chunk is not `essential`.
  bool offer(std::string chunk, bool essential);

  // Waits for the backlog to be written, for at most `limit` from the start of the write in progress. Once that has
  // timed out, later calls do not wait for the same write again.
  void await_written(Nanos limit);

  bool failed() const { return failed_; }

 private:
  void run(const std::string& directory, const std::string& name);
  void fail(const std::string& why);

  const std::uint64_t limit_;
  RawTime busy_since_;  // when the call to the disk that is in progress began
  std::mutex mutex_;
  Condition changed_;
  std::deque<std::string> backlog_;
  std::size_t backlog_bytes_ = 0;
  std::atomic<bool> failed_{false};
  bool stalled_ = false;
};

}  // namespace nccl_skew::plugin
