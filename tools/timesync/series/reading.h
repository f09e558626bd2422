// What a host knows of its time in one second, and what is found against it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nccl_skew/fields.h"
#include "nccl_skew/time.h"
#include "util/lists.h"

namespace nccl_skew::timesync {

// Empty is unknown. The names are those of the signed record.
struct Reading {
  using Number = std::optional<std::int64_t>;

  Number at_ns;   // UTC by the clock that is judged; in a log with no dates, the time since boot
  Number raw_ns;  // CLOCK_MONOTONIC_RAW
  std::string daemon;
  std::string state;  // locked, measuring (it follows a source, but does not steer by it yet) or lost
  std::string source;
  std::string authentication;  // yes, no or rejected
  Number clock_class;
  Number steps_removed;
  Number time_source;  // IEEE 1588's code for the grandmaster's own
  Number traceable;
  Number offset_ns;
  Number path_delay_ns;
  Number path_growth_ns;
  Number error_ns;  // true time is within this of `at_ns`
  std::string second_source;
  Number second_offset_ns;  // the first source's time minus the second's
  Number second_error_ns;
  Number correction_ppb;
  Number millicelsius;
  Number holdover_ns;  // for which it would still keep within the limit, with no source
  std::string quality_level;
  std::string best_quality_level;
  std::string dpll;

  bool follows() const { return state == "locked" || state == "measuring"; }
  WallTime at() const { return {at_ns.value_or(0)}; }

  NCCL_SKEW_FIELDS(at_ns, raw_ns, daemon, state, source, authentication, clock_class, steps_removed, time_source,
                   traceable, offset_ns, path_delay_ns, path_growth_ns, error_ns, second_source, second_offset_ns,
                   second_error_ns, correction_ppb, millicelsius, holdover_ns, quality_level, best_quality_level, dpll)
};

// In the order in which an operator would look: the source, the path, the clock, and then its frequency.
enum class Breach : std::uint8_t {
  kRogueGrandmaster,
  kSpoofedReference,
  kUnauthenticated,
  kLostSource,
  kSourceQuality,
  kDelayAttack,
  kOffset,
  kTimingLoop,
  kQualityLevel
};
inline constexpr std::size_t kBreaches = 9;

constexpr std::string_view name_of(Breach breach) {
  return word_for(breach, {"rogue_grandmaster", "spoofed_reference", "unauthenticated", "lost_source", "source_quality",
                           "delay_attack", "offset", "timing_loop", "quality_level"});
}

struct TimeFinding {
  Breach kind = Breach::kLostSource;
  std::string host;
  std::string source;
  std::string summary;
  bool proven = true;
  Nanos size = 0;
  WallTime begin;
  WallTime end;
  bool open = true;  // when the evidence ended
};

// One sender of SyncE's quality levels.
struct Hop {
  std::string name;
  std::string best;
  std::string last;
  std::optional<int> clocks_before;  // in its chain, at its best
};

// How long a clock keeps within a limit once its source is lost.
struct Holdover {
  Nanos lasts = 0;
  bool at_least = false;      // the history is too short to show when it would leave the limit
  std::optional<Nanos> left;  // if it is in holdover at the end
};

struct Warmth {
  double ppb_per_kelvin = 0;
  double explained = 0;  // the share of the frequency's variance
};

}  // namespace nccl_skew::timesync
