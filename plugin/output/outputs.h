// Where finished chunks go: a file, a collector, or both.
#pragma once

#include <optional>

#include "nccl_skew/trace/records.h"
#include "output/trace_file.h"
#include "output/uplink.h"

namespace nccl_skew::plugin {

class Outputs {
 public:
  Outputs(std::string directory, const trace::Process& process, std::uint64_t stream);
  // After this it must never be destroyed.
  void start();

  // False when the chunk is lost.
  bool offer(trace::Section section, std::string chunk);
  // What the collector has not stored by `rescue` goes to a file.
  void await_written(RawTime rescue, RawTime deadline);
  // Chunks are lost for a reason that has been logged.
  bool failed() const;

 private:
  void open_file(const std::string& directory);

  const std::string directory_;
  const std::string file_name_;
  std::optional<Uplink> uplink_;
  mutable std::mutex mutex_;
  std::optional<TraceFile> file_;
  bool spool_overflowed_ = false;
  std::atomic<bool> left_behind_{false};
};

}  // namespace nccl_skew::plugin
