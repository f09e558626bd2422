#include "words.h"

#include "text/format.h"

namespace nccl_skew::timesync {

std::string title_of(const ClockResult& clock) {
  return clock.host.empty() ? clock.name : clock.host + " " + clock.name;
}

std::string_view describe(Verdict verdict) {
  constexpr std::string_view kWords[] = {"not judged", "within", "too coarse to judge", "UNTRUSTED", "EXCEEDED"};
  return kWords[static_cast<int>(verdict)];
}

std::string describe(const Event& event) {
  const std::string detail = event.detail.empty() ? "" : " (" + event.detail + ")";
  std::string lasting = format_duration(as_real(event.duration));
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

std::string headline(const ClockReport& report) {
  const auto count = [&](Verdict verdict) {
    return static_cast<std::uint64_t>(
        std::count_if(report.clocks.begin(), report.clocks.end(),
                      [&](const ClockResult& clock) { return clock.verdict() == verdict; }));
  };
  const std::string limits =
      fmt::format("±{} and ±{:g} ppb", format_duration(as_real(report.limits.offset)), report.limits.drift_ppb);
  std::string counts;
  for (const auto& [verdict, words] : {std::pair{Verdict::kExceeded, "beyond them"},
                                       {Verdict::kUntrusted, "whose time cannot be trusted"},
                                       {Verdict::kTooCoarse, "measured too coarsely to judge"},
                                       {Verdict::kWithin, "within them"}}) {
    if (count(verdict) > 0) list_item(counts, format_count(count(verdict), "clock") + " " + words);
  }
  if (counts.empty()) return fmt::format("There is no disciplined clock to hold to the limits of {}.", limits);
  return fmt::format("The limits are {}: {}.", limits, counts);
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
