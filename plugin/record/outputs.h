// Where finished chunks go.
#pragma once

#include "nccl_skew/trace/recording.h"
#include "record/trace_file.h"

namespace nccl_skew::plugin {

class Outputs {
 public:
  // `recording` is still being made, so only other threads and later calls may use it.
  Outputs(const std::string& directory, const trace::Process& process, std::uint64_t stream,
          trace::Recording& recording);

  // False when the chunk is lost.
  bool offer(trace::Section section, std::string chunk);
  void await_written(Nanos limit) { file_.await_written(limit); }
  bool failed() const { return file_.failed(); }

 private:
  TraceFile file_;
};

}  // namespace nccl_skew::plugin
