// Shows g_progress on standard error, if that is a terminal, once a task has lasted a second.
#pragma once

#include <memory>

namespace nccl_skew {

// There is one at most. While it lives, whatever goes to std::cout or std::cerr erases the line first.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();

  bool is_on() const { return painter_ != nullptr; }

 private:
  class Painter;
  std::unique_ptr<Painter> painter_;
};

// Erases the line for good. Safe in a signal handler.
void end_progress_line();

}  // namespace nccl_skew
