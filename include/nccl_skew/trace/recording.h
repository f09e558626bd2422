// A trace being written, as the parts of the plugin that are off the hot path see it.
#pragma once

#include <memory>

#include "nccl_skew/trace/records.h"

namespace nccl_skew::trace {

// Any thread may call these, but no profiler callback: they take a lock.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void post(Record record) = 0;
  // Logs the text and adds it to the report, once.
  virtual void warn(const std::string& text) = 0;
  // Whether the process has a communicator.
  virtual bool active() = 0;
};

}  // namespace nccl_skew::trace
