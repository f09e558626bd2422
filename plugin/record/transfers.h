// Joins network steps into transfers, where any is sampled. It runs on the writer thread only.
#pragma once

#include <unordered_map>

#include "nccl_skew/trace/stream_writer.h"
#include "record/events.h"

namespace nccl_skew::plugin {

class Transfers {
 public:
  static constexpr std::size_t kMaxOpen = 1 << 14;

  explicit Transfers(trace::StreamWriter& out) : out_(out) {}

  void on(const TransferEvent& event);
  // The transfer that the step was kept in, if it was.
  const trace::Transfer* on(const StepEvent& event);
  void on(const TransferStopEvent& event);

  // Before each flush. It writes those whose stop was dropped.
  void checkpoint();
  void close_all();

  std::uint64_t strays() const { return strays_; }
  // Starts counting sampled steps afresh. Those beyond this many are left out.
  void allow_steps(std::uint64_t steps) {
    steps_ = 0;
    step_allowance_ = steps;
  }
  std::uint64_t steps() const { return steps_; }

 private:
  struct Open {
    trace::Transfer record;
    int checkpoints_over = 0;
  };
  void begin_step(trace::Transfer& transfer, const StepEvent& event);
  void write(const Open& open);

  trace::StreamWriter& out_;
  std::unordered_map<std::uint64_t, Open> open_;
  std::uint64_t strays_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t step_allowance_ = UINT64_MAX;
};

}  // namespace nccl_skew::plugin
