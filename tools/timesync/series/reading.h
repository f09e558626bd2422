// What a host knows of its time in one second, and what is found against it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nccl_skew/time.h"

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

  static void fields(const auto& visit) {
    visit("at_ns", &Reading::at_ns);
    visit("raw_ns", &Reading::raw_ns);
    visit("daemon", &Reading::daemon);
    visit("state", &Reading::state);
    visit("source", &Reading::source);
    visit("authentication", &Reading::authentication);
    visit("clock_class", &Reading::clock_class);
    visit("steps_removed", &Reading::steps_removed);
    visit("time_source", &Reading::time_source);
    visit("traceable", &Reading::traceable);
    visit("offset_ns", &Reading::offset_ns);
    visit("path_delay_ns", &Reading::path_delay_ns);
    visit("path_growth_ns", &Reading::path_growth_ns);
    visit("error_ns", &Reading::error_ns);
    visit("second_source", &Reading::second_source);
    visit("second_offset_ns", &Reading::second_offset_ns);
    visit("second_error_ns", &Reading::second_error_ns);
    visit("correction_ppb", &Reading::correction_ppb);
    visit("millicelsius", &Reading::millicelsius);
    visit("holdover_ns", &Reading::holdover_ns);
    visit("quality_level", &Reading::quality_level);
    visit("best_quality_level", &Reading::best_quality_level);
    visit("dpll", &Reading::dpll);
  }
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
  constexpr std::string_view kNames[] = {"rogue_grandmaster", "spoofed_reference", "unauthenticated", "lost_source",
                                         "source_quality",    "delay_attack",      "offset",          "timing_loop",
                                         "quality_level"};
  return kNames[static_cast<int>(breach)];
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
