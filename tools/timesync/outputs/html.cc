// Writes the page's data, which assets/clock.js draws.
#include "outputs/html/html.h"

#include "outputs.h"
#include "outputs/words/words.h"
#include "text/format.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {
namespace {

using namespace html;

constexpr std::size_t kMaxDetailed = 48;
constexpr std::size_t kMaxListed = 8192;
constexpr std::size_t kMaxDevices = 1024;
constexpr std::size_t kMaxEvents = 100;

void write_judgement(JsonWriter& json, std::string_view key, const Judgement& judgement) {
  json.key(key).object([&] {
    json.field("verdict", judgement.verdict);
    write_sentence(json, "reason", judgement.reason);
  });
}

void write_facts(JsonWriter& json, const ClockResult& clock) {
  json.row("Samples", fmt::format("{} over {}", clock.samples, format_duration(clock.duration)));
  if (clock.ahead_of_system) json.row("From the system clock", format_offset(as_real(*clock.ahead_of_system)));
  if (const auto& offset = clock.offset; offset && is_judged(clock.basis)) {
    if (!offset->magnitudes) json.row("Last offset", format_offset(as_real(offset->last)));
    json.row("RMS offset", format_duration(offset->rms));
    json.row("Worst offset", format_offset(as_real(offset->worst)));
  }
  if (clock.drift) json.row("Drift", describe(*clock.drift));
  if (clock.resolution_ns) json.row("Resolution", "±" + format_duration(*clock.resolution_ns));
  if (clock.tick) json.row("Tick", format_duration(*clock.tick));
  if (clock.path_delay_ns) json.row("Path delay", format_duration(*clock.path_delay_ns));
  if (clock.correction_ppb) json.row("Frequency correction", format_ppb(*clock.correction_ppb) + " ppb");
}

void write_detail(JsonWriter& json, const ClockResult& clock) {
  write_name(json, "reference", clock.reference);
  json.text_or_null("started", clock.started ? format_utc(clock.started) : "");
  json.field("judged", is_judged(clock.basis));
  write_judgement(json, "offset", clock.offset_judgement);
  write_judgement(json, "drift", clock.drift_judgement);
  write_sentences(json, "notes", clock.notes);
  json.key("facts").array([&] { write_facts(json, clock); });
  json.objects("events", at_most(clock.events, kMaxEvents), [&](const Event& event) {
    json.field("time", event.time);
    json.field("duration", event.duration);
    json.field("when", describe_time(clock, event.time));
    json.field("what", clipped(describe(event), 200));
  });
  json.field("moreEvents", clock.events.size() - std::min(clock.events.size(), kMaxEvents));
  json.text_or_null("origin", clock.plot_origin != 0 ? format_offset(as_real(clock.plot_origin)) : "");
  json.field("originNs", clock.plot_origin);
  json.list("plot", clock.plot,
            [&](const PlotPoint& point) { json.row(point.time, point.lowest, point.highest, point.counted ? 1 : 0); });
  json.objects("stability", clock.stability, [&](const StabilityPoint& point) {
    json.field("tau", point.tau);
    json.field("mtie", point.mtie_ns);
    json.field("tdev", point.tdev_ns);
    json.field("adev", point.adev);
  });
}

void write_clock(JsonWriter& json, const ClockResult& clock, bool detailed) {
  json.field("title", clipped(title_of(clock), 80));
  json.field("verdict", clock.verdict());
  if (clock.offset && is_judged(clock.basis)) json.field("worst", clock.offset->worst);
  if (clock.drift) json.field("ppb", clock.drift->ppb);
  json.field("events", clock.events.size());
  if (detailed) json.key("detail").object([&] { write_detail(json, clock); });
}

void write_device(JsonWriter& json, const Device& device) {
  for (const std::string* text : {&device.host, &device.path, &device.nic, &device.method, &device.daemon,
                                  &device.state, &device.timescale, &device.grandmaster})
    json.value(clipped(*text, 64));
  for (const auto& time : {device.bracket, device.claimed_offset, device.claimed_bound}) json.value(time);
  json.value(clipped(device.problem.empty() && device.chosen ? "used by the plugin" : device.problem, 200));
}

void write_mask(JsonWriter& json, const Mask& mask) {
  json.field("name", mask.name);
  for (const auto& [key, limit] : {std::pair("mtie", mask.mtie), std::pair("tdev", mask.tdev)}) {
    json.key(key).array([&, limit = limit] {
      for (int tenth = -10; tenth <= 30; ++tenth) {
        const double tau = std::pow(10, tenth / 10.0);
        if (limit(tau)) json.row(tau, limit(tau));
      }
    });
  }
}

}  // namespace

void write_html(std::ostream& out, const ClockReport& report) {
  const std::string verdict = printable(headline(report));
  const auto members = [&](JsonWriter& json) {
    write_name(json, "subject", report.subject);
    write_sentence(json, "headline", verdict);
    json.field("limit", report.limits.offset);
    json.field("caveat", kMaskCaveat);
    std::vector<std::string> remarks = report.hops.empty() ? std::vector<std::string>() : describe_synce(report);
    for (const TimeFinding& finding : at_most(report.findings, kMaxEvents)) remarks.push_back(describe(finding));
    for (const ClockResult& clock : at_most(report.clocks, 4)) {
      if (clock.holdover) remarks.push_back(title_of(clock) + ": " + describe(*clock.holdover, report.limits.offset));
    }
    append(remarks, report.warnings);
    write_sentences(json, "warnings", remarks);
    write_sentence(json, "skipped", describe(report.skipped));
    json.key("verdicts").object([&] {
      for (const Verdict one :
           {Verdict::kExceeded, Verdict::kUntrusted, Verdict::kTooCoarse, Verdict::kWithin, Verdict::kNotJudged})
        json.field(name_of(one), describe(one));
    });
    json.field("clockCount", report.clocks.size());
    std::size_t written = 0;
    json.objects("clocks", at_most(report.clocks, kMaxListed),
                 [&](const ClockResult& clock) { write_clock(json, clock, written++ < kMaxDetailed); });
    json.field("deviceCount", report.devices.size());
    json.list("devices", at_most(report.devices, kMaxDevices),
              [&](const Device& device) { json.array([&] { write_device(json, device); }); });
    json.objects("masks", kMasks, [&](const Mask& mask) { write_mask(json, mask); });
  };
  write_page(out, {"nccl-skew clock: " + report.subject, verdict, {"clock.js"}, members});
}

}  // namespace nccl_skew::timesync
