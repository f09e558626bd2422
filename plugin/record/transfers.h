// Joins network steps into transfers, and tells of those that stand still. It runs on the writer thread only.
#pragma once

#include <functional>
#include <unordered_map>
#include <utility>

#include "nccl_skew/trace/stream_writer.h"
#include "record/events.h"
#include "record/progress.h"

namespace nccl_skew::plugin {

class Transfers {
 public:
  static constexpr std::size_t kMaxOpen = 1 << 14;

  Transfers(trace::StreamWriter& out, Progress& progress) : out_(out), progress_(progress) {}

  void on(const TransferEvent& event, RawTime now);
  // The transfer that the step was kept in, if it was.
  const trace::Transfer* on(const StepEvent& event);
  void on(const TransferStopEvent& event);

  enum class Owner { kGone, kRunning, kShownAgain };
  // Before each flush, and after the open operations. `owner` tells of an operation of this process, by its serial.
  void checkpoint(RawTime now, bool show_foreign_again, const std::function<Owner(std::uint64_t)>& owner);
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
    Progress::Counts counts;
    RawTime changed;
    bool shown = false;  // as stalled
  };
  void begin_step(trace::Transfer& transfer, const StepEvent& event);
  void show(Open& open, bool over);
  void write(const Open& open);

  trace::StreamWriter& out_;
  Progress& progress_;
  std::unordered_map<std::uint64_t, Open> open_;
  std::uint64_t strays_ = 0;
  std::uint64_t steps_ = 0;
  std::uint64_t step_allowance_ = UINT64_MAX;
};

}  // namespace nccl_skew::plugin
