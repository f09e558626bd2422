// Writes chunks to a file from a thread of its own, so that a disk that hangs stops nothing else.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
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

  using Chunk = std::shared_ptr<const std::string>;

  // With an empty directory, ./nccl-skew-traces is tried, and then the temporary folder. `name` ends in .skew.
  void start(std::string directory, std::string name);

  // False when the chunk is lost: the file failed, or the backlog is full and the chunk is not `essential`.
  bool offer(Chunk chunk, bool essential);
  // For chunks that take memory already, whatever the backlog.
  void adopt(Chunk chunk);

  // Waits for the backlog to be written, until `deadline` or until one write has taken a second. Later calls do not
  // wait for the same write again. It returns the number of chunks that are left.
  std::size_t await_written(RawTime deadline);

  bool failed() const { return failed_; }

 private:
  void run(const std::string& directory, const std::string& name);
  void fail(const std::string& why);

  std::uint64_t limit_ = 0;
  RawTime busy_since_;  // when the call to the disk that is in progress began
  std::mutex mutex_;
  Condition changed_;
  std::deque<Chunk> backlog_;
  std::size_t backlog_bytes_ = 0;
  std::atomic<bool> failed_{false};
};

}  // namespace nccl_skew::plugin
