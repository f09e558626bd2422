// The steps and phases that a job marks through nccl_skew/marks.h.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "nccl_skew/trace/recording.h"

namespace nccl_skew::plugin {

class Phases {
 public:
  static constexpr std::size_t kLongestName = 64;
  static constexpr std::size_t kDeepest = 32;
  static constexpr int kMarksInAWindow = 200;
  static constexpr Nanos kWindow = 100 * kMillisecond;

  explicit Phases(trace::Recording& recording) : recording_(recording) {}

  // From any of the job's threads.
  void mark(int kind, const char* name, std::int64_t step);

 private:
  void post();

  trace::Recording& recording_;
  std::mutex mutex_;
  std::int64_t step_ = -1;
  std::vector<std::string> open_;  // the innermost last
  RawTime window_;
  int posted_ = 0;  // in that window
};

}  // namespace nccl_skew::plugin
