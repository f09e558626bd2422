// Follows one PHC: whether it answers, whether it runs, and whether anything disciplines it.
#pragma once

#include <vector>

#include "nccl_skew/clock/choice.h"
#include "nccl_skew/clock/daemon.h"
#include "nccl_skew/clock/phc.h"

namespace nccl_skew::clock {

inline constexpr Nanos kTaiMinusUtc = 37 * kSecond;

class PhcWatch {
 public:
  explicit PhcWatch(PhcInfo info);

  // Reads the device once. Call it at least 50 ms apart. It gives earlier samples, once this one shows that the clock
  // ran on after them: the last value of a clock that has stopped would pass for a step.
  std::vector<trace::ClockSample> sample();

  // `phc` is kUnknown until the clock has been seen to run, and then kInUse or kUndisciplined.
  // After kForbidden, kAbsent, kStalled or kGone, only a new watch tries again.
  trace::SyncStatus status(const std::optional<Claim>& ptp4l);

  const PhcInfo& info() const { return info_; }
  bool failed() const { return failure_ != trace::PhcState::kUnknown; }

 private:
  void fail(trace::PhcState state, const std::string& why);

  PhcInfo info_;
  Phc phc_;
  std::vector<trace::ClockSample> held_;
  int errors_ = 0;
  std::optional<Nanos> ahead_;  // of the system clock, once it has been seen to run
  bool disciplined_ = false;    // it stays so through a step or a lost lock, which are what the report should show
  trace::Timescale timescale_ = trace::Timescale::kUnknown;
  trace::PhcState failure_ = trace::PhcState::kUnknown;
  std::string problem_;
};

}  // namespace nccl_skew::clock
