// Evidence about clocks.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

// The GPU's timer read `stamp` at some moment between `before` and `after`. Passive samples have one side only.
struct TimerSample {
  static constexpr RecordType kType{6, "timer_sample", Section::kClocks};
  std::uint32_t gpu = 0;
  GpuTime stamp;
  RawTime before;
  RawTime after;
  Nanos tick_ns = 0;  // as the probe measured it

  NCCL_SKEW_FIELDS(gpu, stamp, before, after, tick_ns)
};

enum class ClockSource : std::uint8_t { kSystem, kPhc };

// A host's clock read `value` at some moment between `before` and `after`.
struct ClockSample {
  static constexpr RecordType kType{7, "clock_sample", Section::kClocks};
  ClockSource source = ClockSource::kSystem;
  WallTime value;
  RawTime before;
  RawTime after;

  NCCL_SKEW_FIELDS(source, value, before, after)
};

enum class SyncState : std::uint8_t { kUnknown, kLocked, kUnlocked, kHoldover };
enum class Timescale : std::uint8_t { kUnknown, kUtc, kTai };
// Whether a PHC is the host's clock, or why the system clock stands in.
enum class PhcState : std::uint8_t {
  kUnknown,
  kInUse,
  kOff,
  kAbsent,
  kForbidden,
  kUndisciplined,
  kStalled,
  kGone,
  kRationed
};

std::string_view name_of(ClockSource source);
std::string_view name_of(SyncState state);
std::string_view name_of(Timescale timescale);
std::string_view name_of(PhcState state);

// What a time daemon claims about a clock. It is set beside causality, and never trusted over it.
struct SyncStatus {
  static constexpr RecordType kType{8, "sync_status", Section::kClocks};
  RawTime at;
  ClockSource source = ClockSource::kSystem;
  std::string device;  // such as /dev/ptp0
  std::string method;  // how the PHC is read
  std::string daemon;  // empty when none answered
  SyncState state = SyncState::kUnknown;
  Timescale timescale = Timescale::kUnknown;
  Nanos offset_ns = 0;
  Nanos path_delay_ns = 0;
  Nanos bound_ns = -1;  // a claimed limit on the error; ptp4l has none
  std::string grandmaster;
  std::string nic;      // the interface that the PHC belongs to
  std::string problem;  // why the system clock stands in for a PHC, or why the PHC's time is doubtful
  PhcState phc = PhcState::kUnknown;

  NCCL_SKEW_FIELDS(at, source, device, method, daemon, state, timescale, offset_ns, path_delay_ns, bound_ns,
                   grandmaster, nic, problem, phc)
};

using ClockKinds = Kinds<TimerSample, ClockSample, SyncStatus>;

}  // namespace nccl_skew::trace
