#include "attest.h"
#include "text/format.h"
#include "timesync/synce/synce.h"

namespace nccl_skew::timesync {

namespace {

std::string span_text(Nanos span) { return format_duration(std::abs(as_real(span))); }

void check_source(const Reading& reading, const Policy& policy, const auto& add) {
  if (!policy.allows(reading.source))
    add(Breach::kRogueGrandmaster, fmt::format("it follows {}, which the policy does not allow.", reading.source));
  if (reading.authentication == "rejected") {
    add(Breach::kUnauthenticated,
        "it refuses the PTP messages that reach it: they have another key, or none, or are of another domain.");
  } else if (policy.authenticated && reading.authentication == "no") {
    add(Breach::kUnauthenticated, reading.daemon == "ptp4l"
                                      ? "ptp4l does not authenticate its messages; set spp and sa_file."
                                      : fmt::format("its source {} has neither NTS nor a key.", reading.source));
  }
  if (!reading.follows()) {
    const Nanos left = reading.holdover_ns.value_or(-1);
    return add(Breach::kLostSource,
               (reading.daemon.empty() ? "no time daemon answers." : reading.daemon + " has no source.") +
                   (left > 0    ? fmt::format(" The clock should keep within the limit for {} more.", span_text(left))
                    : left == 0 ? " The clock may have left the limit."
                                : ""));
  }
  const auto over = [](Reading::Number value, Reading::Number most) { return value && most && *value > *most; };
  if (over(reading.clock_class, policy.max_clock_class)) {
    add(Breach::kSourceQuality,
        fmt::format("its grandmaster {} has clock class {}, so it is not locked as the policy asks.", reading.source,
                    reading.clock_class.value_or(0)));
  } else if (over(reading.steps_removed, policy.max_steps_removed)) {
    add(Breach::kSourceQuality, fmt::format("it is {} steps from its grandmaster.", reading.steps_removed.value_or(0)));
  } else if (over(reading.path_delay_ns, policy.max_path_delay)) {
    add(Breach::kSourceQuality, fmt::format("its path delay is {}.", span_text(reading.path_delay_ns.value_or(0))),
        reading.path_delay_ns.value_or(0));
  }
}

void check_time(const Reading& reading, const Policy& policy, const auto& add) {
  const Nanos growth = reading.path_growth_ns.value_or(0);
  const Nanos apart = reading.second_offset_ns.value_or(0);
  const bool disagrees =
      std::abs(as_real(apart)) > as_real(policy.tolerance()) + as_real(reading.second_error_ns.value_or(0));
  const std::string second = fmt::format("its time is {} {} that of {}", span_text(apart),
                                         apart > 0 ? "ahead of" : "behind", reading.second_source);
  // A delay in one direction moves the clock by as much as it moves the mean of the two.
  if (growth > policy.tolerance()) {
    add(Breach::kDelayAttack,
        fmt::format("{} sees nothing wrong, but the path from {} has grown by {}, {}.", reading.daemon,
                    reading.source.empty() ? "its source" : reading.source, span_text(growth),
                    disagrees ? "and " + second : "so the clock may be off by as much"),
        growth, disagrees);
  } else if (disagrees) {
    add(Breach::kSpoofedReference, fmt::format("it follows {} over a steady path, but {}.", reading.source, second),
        apart, false);
  }
  const Nanos offset = reading.offset_ns.value_or(0);
  if (policy.max_offset && std::abs(as_real(offset)) > as_real(*policy.max_offset))
    add(Breach::kOffset, fmt::format("it is {} from its source.", span_text(offset)), offset);
}

}  // namespace

std::vector<TimeFinding> breaches_in(const Reading& reading, const Policy& policy) {
  std::vector<TimeFinding> found;
  const auto add = [&](Breach kind, std::string summary, Nanos size = 0, bool proven = true) {
    found.push_back(
        {.kind = kind, .source = reading.source, .summary = std::move(summary), .proven = proven, .size = size});
  };
  check_source(reading, policy, add);
  if (reading.follows()) check_time(reading, policy, add);
  const std::string& wanted = policy.min_quality_level.empty() ? reading.best_quality_level : policy.min_quality_level;
  if (!reading.quality_level.empty() && !wanted.empty() &&
      rank_of_level(reading.quality_level) > rank_of_level(wanted)) {
    add(Breach::kQualityLevel, fmt::format("its SyncE quality level is {}, below {}.", reading.quality_level, wanted));
  } else if (reading.dpll == "holdover" || (reading.dpll == "unlocked" && !policy.min_quality_level.empty())) {
    add(Breach::kQualityLevel, fmt::format("its NIC's DPLL is in the state {}.", reading.dpll));
  }
  return found;
}

void PathWatch::fill_in(Reading& reading, Nanos tolerance) {
  constexpr std::size_t kWindow = 5;
  if (reading.daemon != "ptp4l" || !reading.follows() || reading.path_delay_ns.value_or(0) == 0) return;
  const Nanos delay = reading.path_delay_ns.value_or(0);
  // A second source that is good enough shows that the path was only changed, in both directions.
  const bool vouched = reading.second_offset_ns && shortest_ && delay - *shortest_ > tolerance &&
                       std::abs(as_real(*reading.second_offset_ns)) + as_real(reading.second_error_ns.value_or(0)) <
                           as_real(tolerance) / 2;
  if (reading.source != source_ || vouched) {
    source_ = reading.source;
    recent_.clear();
    shortest_.reset();
  }
  recent_.push_back(delay);
  if (recent_.size() > kWindow) recent_.pop_front();
  if (recent_.size() < kWindow) return;
  std::vector<Nanos> delays(recent_.begin(), recent_.end());
  shortest_ = std::min(shortest_.value_or(median(delays)), median(delays));
  reading.path_growth_ns = wrapping_sub(delay, *shortest_);
}

}  // namespace nccl_skew::timesync
