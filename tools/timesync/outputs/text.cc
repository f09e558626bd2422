
#include <span>

#include "outputs.h"
#include "text/format.h"
#include "text/table.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {
namespace {

constexpr std::size_t kRows = 24;
constexpr std::size_t kDetailed = 4;
constexpr std::size_t kEvents = 10;
constexpr std::string_view kRest = "  and {} more";

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

// Wander is often below a nanosecond.
template <class Number>
std::string size_of(const std::optional<Number>& nanoseconds) {
  if (!nanoseconds) return "-";
  const double size = as_real(*nanoseconds);
  return size > 0 && size < 9.95 ? fmt::format("{:.2g} ns", size) : format_duration(size);
}

void write_devices(std::ostream& out, std::vector<Device> devices, bool all) {
  // A trace with no statuses has only system clocks, of which nothing is known.
  std::erase_if(devices, [](const Device& d) {
    return d.path == "system" && d.daemon.empty() && d.problem.empty() && !d.host.empty();
  });
  if (devices.empty()) return;
  std::stable_partition(devices.begin(), devices.end(), [](const Device& device) { return !device.problem.empty(); });
  const auto shown = shown_of(devices, all, kRows);
  const auto title = [](const Device& device) { return (device.host.empty() ? "" : device.host + " ") + device.path; };
  Table rows{{"device", "NIC", "read by", "daemon", "state", "scale", "source", "bracket", "claim", "bound"}};
  for (const Device& device : shown) {
    rows.push_back({title(device) + (device.chosen ? " *" : ""), or_dash(device.nic), or_dash(device.method),
                    or_dash(device.daemon), or_dash(device.state), or_dash(device.timescale),
                    or_dash(device.grandmaster), size_of(device.bracket),
                    device.claimed_offset ? format_offset(as_real(*device.claimed_offset)) : "-",
                    size_of(device.claimed_bound)});
  }
  out << '\n';
  write_table(out, rows, 7);
  write_rest(out, devices.size() - shown.size(), kRest);
  for (const Device& device : shown) {
    if (device.chosen) out << "  * a job here would take its time from this one\n";
  }
  for (const Device& device : shown) {
    if (!device.problem.empty()) write_paragraph(out, "  ", title(device) + ": " + device.problem);
  }
}

std::string signed_unless_summary(const OffsetSummary& offset, Nanos value) {
  return offset.magnitudes ? format_duration(std::abs(as_real(value))) : format_offset(as_real(value));
}

void write_overview(std::ostream& out, const std::vector<ClockResult>& clocks, bool all) {
  Table rows{{"clock", "against", "verdict", "offset", "drift, ppb", "steps", "holdover"}};
  const auto listed = shown_of(clocks, all, kRows);
  const bool ticks = std::ranges::any_of(listed, [](const ClockResult& clock) { return clock.tick.has_value(); });
  if (ticks) rows[0].emplace_back("tick");
  for (const ClockResult& clock : listed) {
    std::size_t steps = 0;
    double holdover = 0;
    for (const Event& event : clock.events) {
      if (event.kind == EventKind::kStep) ++steps;
      if (event.kind == EventKind::kHoldover) holdover += as_real(event.duration);
    }
    const auto& offset = clock.offset;
    rows.push_back({title_of(clock), clock.reference, std::string(describe(clock.verdict())),
                    offset && is_judged(clock.basis) ? signed_unless_summary(*offset, offset->worst)
                    : clock.ahead_of_system          ? format_offset(as_real(*clock.ahead_of_system))
                                                     : "-",
                    clock.drift ? format_ppb(clock.drift->ppb) : "-", std::to_string(steps),
                    format_duration(holdover)});
    if (ticks) rows.back().push_back(size_of(clock.tick));
  }
  out << '\n';
  write_table(out, rows, 3);
  write_rest(out, clocks.size() - listed.size(), kRest);
  out << "  Offsets are the worst"
      << (std::ranges::any_of(listed, [](const ClockResult& clock) { return clock.ahead_of_system.has_value(); })
              ? "; for a PHC or a GPU, the last from the system clock.\n"
              : ".\n");
}

void write_stability(std::ostream& out, const ClockResult& clock) {
  const Mask& wander = kMasks.front();
  const Mask& tightest = kMasks.back();
  const bool masked = clock.basis != Basis::kGpu;
  Table rows{{"tau", "MTIE", "TDEV", "ADEV"}};
  if (masked) rows[0].insert(rows[0].end(), {"G.8262 MTIE", "TDEV", "G.8273.2 C MTIE", "TDEV"});
  for (const StabilityPoint& point : clock.stability) {
    rows.push_back({format_duration(point.tau * kSecond), size_of(std::optional(point.mtie_ns)), size_of(point.tdev_ns),
                    point.adev ? fmt::format("{:.2e}", *point.adev) : "-"});
    if (masked)
      rows.back().insert(rows.back().end(), {size_of(wander.mtie(point.tau)), size_of(wander.tdev(point.tau)),
                                             size_of(tightest.mtie(point.tau)), size_of(tightest.tdev(point.tau))});
  }
  out << '\n';
  write_table(out, rows, 0);
  if (!is_judged(clock.basis)) out << "  These are with the drift taken out.\n";
  if (clock.basis == Basis::kHosts && !clock.resolution_ns)
    out << "  The samples have no bounds, so they cannot be compared with the masks.\n";
  if (masked && clock.resolution_ns > *tightest.mtie(1))
    out << fmt::format("  A sample is good to ±{}, which is too coarse to compare with the masks.\n",
                       size_of(clock.resolution_ns));
}

void write_findings(std::ostream& out, const ClockReport& report, bool all) {
  const auto shown = shown_of(report.findings, all, kRows);
  if (!shown.empty()) out << '\n';
  for (std::size_t i = 0; i < shown.size(); ++i) write_paragraph(out, fmt::format("{}. ", i + 1), describe(shown[i]));
  write_rest(out, report.findings.size() - shown.size(), kRest);
  if (report.hops.empty()) return;
  out << '\n';
  for (const std::string& answer : describe_synce(report)) write_paragraph(out, "", answer);
  Table rows{{"sender", "best level", "last level", "clocks in its chain"}};
  for (const Hop& hop : shown_of(report.hops, all, kRows))
    rows.push_back({hop.name, hop.best, hop.last, hop.clocks_before ? std::to_string(*hop.clocks_before) : "-"});
  write_table(out << '\n', rows, 3);
  write_rest(out, report.hops.size() + 1 - rows.size(), kRest);
}

void write_clock(std::ostream& out, const ClockResult& clock, Nanos limit, bool all) {
  const auto line = [&](std::string_view label, const std::string& text) {
    write_paragraph(out, fmt::format("  {:<9}", label), text);
  };
  out << '\n';
  write_paragraph(out, "", fmt::format("{}, against {}", title_of(clock), clock.reference));
  std::string samples = fmt::format("{} in {}", clock.samples, format_duration(clock.duration));
  if (clock.started) samples += " from " + describe_time(clock, 0);
  if (clock.interval > 0) samples += ", every " + format_duration(clock.interval);
  if (clock.start_up > 0) samples += fmt::format("; {} of start-up is left out", format_duration(clock.start_up));
  line("samples", samples);
  if (const auto& offset = clock.offset; offset && !is_judged(clock.basis)) {
    if (clock.ahead_of_system)
      line("offset", format_offset(as_real(*clock.ahead_of_system)) + " from the system clock, at the end");
    if (clock.resolution_ns) line("bracket", "±" + size_of(clock.resolution_ns));
  } else if (offset && offset->magnitudes) {
    line("offset",
         fmt::format("rms {}, worst {}", format_duration(offset->rms), signed_unless_summary(*offset, offset->worst)));
  } else if (offset) {
    line("offset",
         fmt::format("last {}, mean {}, rms {}, 99% within {}, worst {}", format_offset(as_real(offset->last)),
                     format_offset(offset->mean), format_duration(offset->rms), format_duration(offset->p99),
                     format_offset(as_real(offset->worst))));
  }
  if (clock.drift) line("drift", describe(*clock.drift));
  if (clock.correction_ppb) line("crystal", format_ppb(*clock.correction_ppb) + " ppb, by the daemon");
  if (clock.path_delay_ns) line("path", format_duration(*clock.path_delay_ns));
  if (clock.holdover) line("holdover", describe(*clock.holdover, limit));
  if (clock.warmth) line("warmth", describe(*clock.warmth));
  if (clock.tick) line("tick", size_of(clock.tick));
  line("verdict", fmt::format("{}. {} {}", describe(clock.verdict()), clock.offset_judgement.reason,
                              clock.drift_judgement.reason == clock.offset_judgement.reason || !clock.offset
                                  ? ""
                                  : clock.drift_judgement.reason));
  const std::size_t shown = shown_of(clock.events, all, kEvents).size();
  for (std::size_t i = 0; i < shown; ++i)
    line(i == 0 ? "events" : "", describe_time(clock, clock.events[i].time) + ": " + describe(clock.events[i]));
  write_rest(out, clock.events.size() - shown, kRest);
  for (const std::string& note : clock.notes) line("note", note);
  if (!clock.stability.empty()) write_stability(out, clock);
}

}  // namespace

void write_text(std::ostream& out, const ClockReport& report, bool all) {
  write_paragraph(out, "", fmt::format("The clocks of {}. {}", report.subject, headline(report)));
  write_findings(out, report, all);
  write_devices(out, report.devices, all);
  if (report.clocks.size() > 1) write_overview(out, report.clocks, all);
  const std::size_t shown = shown_of(report.clocks, all, kDetailed).size();
  bool masked = false;
  for (const ClockResult& clock : std::span(report.clocks).first(shown)) {
    write_clock(out, clock, report.limits.offset, all);
    masked = masked || (clock.basis != Basis::kGpu && !clock.stability.empty());
  }
  if (shown < report.clocks.size())
    out << fmt::format("\n--all shows {} in this detail.\n", format_count(report.clocks.size() - shown, "more clock"));
  if (masked) write_paragraph(out << '\n', "", kMaskCaveat);
  if (const std::string skipped = describe(report.skipped); !skipped.empty())
    write_paragraph(out << '\n', "Skipped: ", skipped + ".");
  if (!report.warnings.empty()) out << '\n';
  for (const std::string& warning : report.warnings) write_paragraph(out, "Warning: ", warning);
}

}  // namespace nccl_skew::timesync
