#include "words.h"

#include "text/format.h"

namespace nccl_skew::timesync {

std::string title_of(const ClockResult& clock) {
  return clock.host.empty() ? clock.name : clock.host + " " + clock.name;
}

std::string_view describe(Verdict verdict) {
  return word_for(verdict, {"not judged", "within", "too coarse to judge", "UNTRUSTED", "EXCEEDED"});
}

std::string describe(const Event& event) {
  const std::string detail = event.detail.empty() ? "" : " (" + event.detail + ")";
  std::string lasting = format_duration(event.duration);
  if (event.open) lasting = event.duration > 0 ? "for the last " + lasting : "from here on";
  if (!event.open) lasting = "for " + lasting;
  const std::string back = event.size ? ", and came back at " + format_offset(as_real(*event.size)) : "";
  switch (event.kind) {
    case EventKind::kStep:
      return (event.size ? "stepped by " + format_offset(as_real(*event.size)) : "jumped") + detail;
    case EventKind::kHoldover:
      return "in holdover " + lasting + detail + back;
    case EventKind::kUnlocked:
      return event.duration > 0 || event.open ? "unlocked " + lasting + detail : "lost its lock" + detail;
    case EventKind::kGap:
      return "no samples " + lasting + back;
    case EventKind::kStall:
      return "stood still " + lasting;
    case EventKind::kSource:
      return "follows " + event.detail;
    case EventKind::kOwnGrandmaster:
      return "followed only itself " + lasting;
    case EventKind::kWaiting:
      return "waited for ptp4l " + lasting;
    case EventKind::kServoLimit:
      return "the servo stood at its limit " + lasting + detail;
    case EventKind::kRestart:
      break;
  }
  return "the daemon started again" + detail;
}

std::string describe_time(const ClockResult& clock, Nanos time) {
  if (!clock.started) return fmt::format("{:+.1f} s", as_real(time) / kSecond);
  const std::string date = format_utc(clock.started + time);
  return clock.vague_date && date.size() > 9 ? date.substr(5, date.size() - 9) : date;
}

std::string describe(const Drift& drift) {
  if (!std::isfinite(drift.error_ppb)) return format_ppb(drift.ppb) + " ppb, with no bound";
  return fmt::format("{} ± {} ppb", format_ppb(drift.ppb), format_ppb(drift.error_ppb).substr(1));
}

std::string describe(const TimeFinding& finding) {
  constexpr Nanos kLongestUptime = 500'000'000 * kSecond;
  const std::string from = finding.begin.ns > kLongestUptime
                               ? format_utc(finding.begin)
                               : fmt::format("{:.0f} s", as_real(finding.begin.ns) / kSecond);
  return fmt::format("{}{}{} from {}{}: {}", finding.host.empty() ? "" : finding.host + ": ", name_of(finding.kind),
                     finding.proven ? "" : " (likely)", from,
                     finding.open ? "" : " for " + format_duration(finding.end - finding.begin), finding.summary);
}

std::string describe(const Holdover& holdover, Nanos limit) {
  const std::string within = "within ±" + format_duration(limit);
  if (holdover.left)
    return *holdover.left > 0 ? fmt::format("It has no source, and should stay {} for {} more.", within,
                                            format_duration(*holdover.left))
                              : fmt::format("It has no source, and may no longer be {}.", within);
  if (holdover.lasts == 0) return fmt::format("With no source, it cannot be counted on to stay {} at all.", within);
  return fmt::format("With no source, it should stay {} for {}{}.", within, holdover.at_least ? "at least " : "",
                     format_duration(holdover.lasts));
}

std::string describe(const Warmth& warmth) {
  return fmt::format("Its frequency moves by {} ppb for each °C of the NIC, which explains {} of its wander.",
                     format_ppb(warmth.ppb_per_kelvin), format_share(warmth.explained));
}

std::vector<std::string> describe_synce(const ClockReport& report) {
  const auto first = [&](auto wanted) {
    const auto found = std::ranges::find_if(report.findings, [&](const TimeFinding& one) { return wanted(one.kind); });
    return found != report.findings.end() ? "No: " + describe(*found) : "";
  };
  const auto judged = std::ranges::max_element(report.clocks, {},
                                               [](const ClockResult& clock) { return clock.drift_judgement.verdict; });
  const bool measured = judged != report.clocks.end() && judged->drift_judgement.verdict != Verdict::kNotJudged;
  const std::string source = first([](Breach kind) { return kind <= Breach::kSourceQuality; });
  const std::string level = first([](Breach kind) { return kind >= Breach::kTimingLoop; });
  return {"Is the source locked? " + (!source.empty() ? source
                                      : measured      ? "Nothing says otherwise."
                                                      : "Unknown: add ptp4l's log."),
          "Is the frequency off? " +
              (measured ? title_of(*judged) + ": " + judged->drift_judgement.reason : "Unknown: add ptp4l's log."),
          "Does the quality level hold at every hop? " + (level.empty() ? "It fell at none of these." : level)};
}

std::string headline(const ClockReport& report) {
  const auto count = [&](Verdict verdict) { return std::ranges::count(report.clocks, verdict, &ClockResult::verdict); };
  const std::string limits =
      fmt::format("±{} and ±{:g} ppb", format_duration(report.limits.offset), report.limits.drift_ppb);
  std::string counts;
  for (const auto& [verdict, words] : {std::pair{Verdict::kExceeded, "beyond them"},
                                       {Verdict::kUntrusted, "whose time cannot be trusted"},
                                       {Verdict::kTooCoarse, "measured too coarsely to judge"},
                                       {Verdict::kWithin, "within them"}}) {
    if (count(verdict) > 0) list_item(counts, format_count(count(verdict), "clock") + " " + words);
  }
  const std::string found = report.findings.empty() ? "" : format_count(report.findings.size(), "finding") + ". ";
  if (counts.empty()) return fmt::format("{}There is no disciplined clock to hold to the limits of {}.", found, limits);
  return fmt::format("{}The limits are {}: {}.", found, limits, counts);
}

std::string format_offset(double nanoseconds) {
  constexpr double kYear = 365.25 * 86400 * kSecond;
  if (std::abs(nanoseconds) >= kYear) return fmt::format("{:+.1f} years", nanoseconds / kYear);
  return (nanoseconds > 0 ? "+" : "") + format_duration(nanoseconds);
}

std::string format_ppb(double ppb) {
  const double size = std::abs(ppb);
  return fmt::format("{:+.{}f}", ppb, size >= 99.95 ? 0 : size >= 0.995 ? 1 : 2);
}

}  // namespace nccl_skew::timesync
