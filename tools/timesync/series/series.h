// One clock's offset from one reference over time, as a log, a trace or this machine gives it.
#pragma once

#include <map>
#include <span>

#include "masks.h"
#include "report.h"
#include "words.h"

namespace nccl_skew::timesync {

enum class Lock : std::uint8_t { kLocked, kUnlocked, kHoldover };

inline constexpr float kUnknown = std::numeric_limits<float>::quiet_NaN();

struct Sample {
  Nanos time = 0;
  Nanos offset = 0;
  // How far the truth may be from `offset`. Zero where a daemon's word is all there is.
  float below = 0;
  float above = 0;
  float correction_ppb = kUnknown;
  float path_delay = kUnknown;
  float rms = kUnknown;  // in a summary of many readings, whose `offset` is the largest magnitude
  Lock lock = Lock::kLocked;
  bool counted = true;

  bool summary() const { return !std::isnan(rms); }
  Interval bounds() const { return Interval{-below, above} + as_real(offset); }
};

// Samples with no step, gap or restart between them.
using Piece = std::span<const Sample>;

struct Series {
  ClockResult result;  // its names, basis, `started`, `tick` and notes; `started` goes with a time of zero here
  std::vector<Sample> samples;  // by time
  // What the source states. A holdover has only its start, and ends with the next sample.
  std::vector<Event> events;
  std::vector<Nanos> cuts;    // when the reference changed or stepped, in order
  Nanos end = 0;              // of the evidence, if that is after the last sample
  bool shows_start = false;   // a daemon's log, whose start-up is left out of the figures
  bool lower_bounds = false;  // the samples are the tightest of many lower bounds, and have no upper ones
  bool is_reference = false;  // the median host throughout
  bool host_from_path = false;
};

// The usual time between samples. Zero with fewer than two.
Nanos typical_interval(Piece samples);

// What a source of evidence hands over.
struct Gathered {
  std::string subject;
  std::vector<Device> devices;
  std::vector<Series> series;
  std::vector<std::string> warnings;
  Skipped skipped;
  std::map<std::string, std::vector<Reading>> readings;  // by host, of those that were watched
  std::vector<TimeFinding> findings;
  std::vector<Hop> hops;
};

}  // namespace nccl_skew::timesync
