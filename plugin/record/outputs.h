// Where finished chunks go: a file, a collector, or both.
#pragma once

#include <optional>

#include "nccl_skew/trace/recording.h"
#include "record/trace_file.h"
#include "record/uplink.h"

namespace nccl_skew::plugin {

class Outputs {
 public:
  // `recording` is still being made, so only other threads and later calls may use it.
  Outputs(const std::string& directory, const trace::Process& process, std::uint64_t stream,
          trace::Recording& recording);

  // False when the chunk is lost.
  bool offer(trace::Section section, std::string chunk);
  // What the collector has not stored by then goes to a file.
  void await_written(Nanos limit);
  // Chunks are lost for a reason that has been logged.
  bool failed() const;

 private:
  void open_file(const std::string& directory);

  const std::string file_name_;
  std::optional<Uplink> uplink_;
  mutable std::mutex mutex_;
  std::optional<TraceFile> file_;
  bool spool_overflowed_ = false;
};

}  // namespace nccl_skew::plugin
