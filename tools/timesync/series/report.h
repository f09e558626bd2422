// What `nccl-skew clock` finds. Text, JSON and HTML are all written from a ClockReport.
//
// Times count from ClockResult::started. Offsets are the clock minus its reference, so a positive one is ahead.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/skipped.h"
#include "reading.h"
#include "util/numbers.h"

namespace nccl_skew::timesync {

struct Limits {
  Nanos offset = kMicrosecond;
  double drift_ppb = 100;
  // Only a limit that the user set changes the exit status.
  bool offset_set = false;
  bool drift_set = false;
};

// What a clock is measured against, which decides whether it is judged.
enum class Basis : std::uint8_t {
  kDaemon,   // its time source, as its daemon sees it. Judged.
  kHosts,    // the job's median host, within the bounds of causality. Judged.
  kCrystal,  // a PHC or system clock against the host's raw clock, which runs free. Not judged.
  kGpu,      // a GPU's timer against the host's raw clock. Both run free. Not judged.
};

// In rising order of concern.
enum class Verdict : std::uint8_t { kNotJudged, kWithin, kTooCoarse, kUntrusted, kExceeded };

struct Judgement {
  Verdict verdict = Verdict::kNotJudged;
  std::string reason;  // one sentence with the figures
};

enum class EventKind : std::uint8_t {
  kStep,
  kHoldover,
  kUnlocked,
  kGap,
  kStall,
  kSource,
  kRestart,
  kOwnGrandmaster,
  kWaiting,
  kServoLimit
};

struct Event {
  EventKind kind = EventKind::kStep;
  Nanos time = 0;
  Nanos duration = 0;
  std::optional<Nanos> size;  // of a step; after a holdover or gap, the offset that the clock came back with
  bool open = false;          // it had not ended when the evidence did
  std::string detail;         // the new source, or what the daemon said
  bool foreign = false;       // a step or a change of rate that the daemon did not make
};

struct OffsetSummary {
  Nanos last = 0;
  Interval last_error;  // the truth minus `last`; either side may be infinite
  double mean = 0;
  double rms = 0;
  double p99 = 0;  // of the magnitude
  Nanos worst = 0;
  Nanos worst_at = 0;
  bool magnitudes = false;  // the log has summaries, which give no sign: only `rms` and `worst` mean anything
};

// The slope of the offset, with steps left out.
struct Drift {
  double ppb = 0;
  double error_ppb = kInfinity;
  Nanos begin = 0;
  Nanos window = 0;
};

struct StabilityPoint {
  double tau = 0;  // seconds
  double mtie_ns = 0;
  std::optional<double> tdev_ns;
  std::optional<double> adev;  // overlapping
};

// The samples of a stretch of time, for drawing. A long run has at most kMaxPlotPoints of them.
struct PlotPoint {
  Nanos time = 0;
  double lowest = 0;  // less ClockResult::plot_origin
  double highest = 0;
  bool counted = true;  // false for start-up, which no figure includes, and which may be years off
};
inline constexpr std::size_t kMaxPlotPoints = 600;

struct ClockResult {
  std::string host;       // may be empty
  std::string name;       // "ptp4l", "phc2sys CLOCK_REALTIME", "/dev/ptp0", "GPU timer of rank 3"
  std::string reference;  // "its grandmaster", "node0's clock", "the raw clock"
  Basis basis = Basis::kDaemon;
  WallTime started;         // zero when a log has only times since boot
  bool vague_date = false;  // the log gives no time zone, and perhaps no year, so `started` is as it was written
  Nanos duration = 0;
  std::uint64_t samples = 0;
  Nanos interval = 0;                   // between samples, typically
  Nanos start_up = 0;                   // how long the daemon took to settle
  std::optional<double> resolution_ns;  // the typical half width of a sample's bounds
  std::optional<Nanos> tick;            // of a GPU's timer

  std::optional<OffsetSummary> offset;
  std::optional<Nanos> ahead_of_system;  // of a PHC or a GPU's timer, at its last sample
  std::optional<Drift> drift;            // over the whole run
  std::optional<Drift> worst_drift;      // the window that was judged
  std::optional<double> correction_ppb;  // how fast the daemon finds the crystal, and makes up for
  std::optional<double> path_delay_ns;
  std::optional<Holdover> holdover;
  std::optional<Warmth> warmth;
  std::vector<Event> events;              // by time
  std::vector<StabilityPoint> stability;  // by tau. A clock that is not judged has its drift taken out first.
  Judgement offset_judgement;
  Judgement drift_judgement;
  std::vector<std::string> notes;  // sentences

  Nanos plot_origin = 0;
  std::vector<PlotPoint> plot;

  Verdict verdict() const { return std::max(offset_judgement.verdict, drift_judgement.verdict); }
};

// A PHC of this machine or of a trace's host, or its system clock. Empty text is unknown.
struct Device {
  std::string host;
  std::string path;  // "/dev/ptp0", or "system"
  std::string nic;
  std::string method;
  std::optional<Nanos> bracket;  // the typical width of one reading
  std::string daemon;
  std::string state;
  std::string timescale;
  std::string grandmaster;
  std::optional<Nanos> claimed_offset;
  std::optional<Nanos> claimed_bound;
  std::string problem;
  bool chosen = false;  // the plugin takes its time from this one
};

struct ClockReport {
  std::string subject;  // "this machine", "job 1234", "3 logs"
  Limits limits;
  std::vector<Device> devices;
  std::vector<ClockResult> clocks;  // the most worrying first
  std::vector<std::string> warnings;
  Skipped skipped;
  std::vector<TimeFinding> findings;
  std::vector<Hop> hops;
};

// As JSON spells them.
constexpr std::string_view name_of(Basis basis) { return word_for(basis, {"daemon", "hosts", "crystal", "gpu"}); }
constexpr std::string_view name_of(Verdict verdict) {
  return word_for(verdict, {"not_judged", "within", "too_coarse", "untrusted", "exceeded"});
}
constexpr std::string_view name_of(EventKind kind) {
  return word_for(kind, {"step", "holdover", "unlocked", "gap", "stall", "source", "restart", "own_grandmaster",
                         "waiting", "servo_limit"});
}

constexpr bool is_judged(Basis basis) { return basis == Basis::kDaemon || basis == Basis::kHosts; }

}  // namespace nccl_skew::timesync
