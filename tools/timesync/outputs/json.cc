#include "outputs/json/json.h"

#include "outputs.h"
#include "text/format.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {
namespace {

class Writer {
 public:
  explicit Writer(JsonWriter& json) : json_(json) {}

  void write(const ClockReport& report) {
    json_.field("subject", report.subject);
    json_.key("limits").object([&] {
      json_.field("offset_ns", report.limits.offset);
      json_.field("drift_ppb", report.limits.drift_ppb);
      json_.field("offset_set", report.limits.offset_set);
      json_.field("drift_set", report.limits.drift_set);
    });
    json_.objects("findings", report.findings, [&](const TimeFinding& finding) {
      json_.field("cause", "clock_error");
      json_.field("kind", finding.kind);
      json_.field("confidence", confidence_of(finding.proven));
      json_.text_or_null("host", finding.host);
      json_.text_or_null("source", finding.source);
      json_.field("size_ns", finding.size);
      json_.field("begin_ns", finding.begin.ns);
      json_.field("end_ns", finding.end.ns);
      json_.field("open", finding.open);
      json_.field("summary", finding.summary);
    });
    json_.objects("hops", report.hops, [&](const Hop& hop) {
      json_.field("sender", hop.name);
      json_.field("best", hop.best);
      json_.field("last", hop.last);
      json_.field("clocks", hop.clocks_before);
    });
    list("devices", report.devices);
    list("clocks", report.clocks);
    json_.values("warnings", report.warnings);
    write_skipped(json_, report.skipped);
  }

 private:
  void list(std::string_view name, const auto& items) {
    json_.objects(name, items, [&](const auto& item) { write(item); });
  }
  void maybe(std::string_view name, const auto& item) {
    json_.object_or_null(name, item, [&](const auto& known) { write(known); });
  }

  void write(const Holdover& holdover) {
    json_.field("lasts_ns", holdover.lasts);
    json_.field("at_least", holdover.at_least);
    json_.field("left_ns", holdover.left);
  }

  void write(const Warmth& warmth) {
    json_.field("ppb_per_kelvin", warmth.ppb_per_kelvin);
    json_.field("explained", warmth.explained);
  }

  void write(const Device& device) {
    json_.text_or_null("host", device.host);
    json_.field("device", device.path);
    json_.text_or_null("nic", device.nic);
    json_.text_or_null("method", device.method);
    json_.field("bracket_ns", device.bracket);
    json_.text_or_null("daemon", device.daemon);
    json_.text_or_null("state", device.state);
    json_.text_or_null("timescale", device.timescale);
    json_.text_or_null("grandmaster", device.grandmaster);
    json_.field("claimed_offset_ns", device.claimed_offset);
    json_.field("claimed_bound_ns", device.claimed_bound);
    json_.text_or_null("problem", device.problem);
    json_.field("chosen", device.chosen);
  }

  void write(const OffsetSummary& offset) {
    const auto unless_summary = [&](Nanos value) { return only_if(!offset.magnitudes, value); };
    const auto bound = [&](double error) {
      return std::isfinite(error) ? unless_summary(wrapping_add(offset.last, to_nanos(error))) : std::nullopt;
    };
    json_.field("last", unless_summary(offset.last));
    json_.field("last_lower", bound(offset.last_error.lower));
    json_.field("last_upper", bound(offset.last_error.upper));
    json_.field("mean", only_if(!offset.magnitudes, offset.mean));
    json_.field("rms", offset.rms);
    json_.field("p99", only_if(!offset.magnitudes, offset.p99));
    json_.field("worst", offset.worst);
    json_.field("worst_at_ns", offset.worst_at);
  }

  void write(const Drift& drift) {
    json_.field("ppb", drift.ppb);
    json_.field("error_ppb", drift.error_ppb);
    json_.field("begin_ns", drift.begin);
    json_.field("window_ns", drift.window);
  }

  void write(const Judgement& judgement) {
    json_.field("verdict", judgement.verdict);
    json_.field("reason", judgement.reason);
  }

  void write(const Event& event) {
    json_.field("kind", event.kind);
    json_.field("time_ns", event.time);
    json_.field("duration_ns", event.duration);
    json_.field("size_ns", event.size);
    json_.field("open", event.open);
    json_.text_or_null("detail", event.detail);
  }

  void write(const StabilityPoint& point) {
    json_.field("tau_s", point.tau);
    json_.field("mtie_ns", point.mtie_ns);
    json_.field("tdev_ns", point.tdev_ns);
    json_.field("adev", point.adev);
    json_.key("masks").object([&] {
      for (const Mask& mask : kMasks) {
        if (!mask.mtie(point.tau)) continue;
        json_.key(mask.name).object([&] {
          json_.field("mtie_ns", mask.mtie(point.tau));
          json_.field("tdev_ns", mask.tdev(point.tau));
        });
      }
    });
  }

  void write(const ClockResult& clock) {
    json_.text_or_null("host", clock.host);
    json_.field("name", clock.name);
    json_.field("reference", clock.reference);
    json_.field("basis", clock.basis);
    json_.field("verdict", clock.verdict());
    json_.field("started_unix_ns", only_if(clock.started && !clock.vague_date, clock.started.ns));
    json_.field("duration_ns", clock.duration);
    json_.field("samples", clock.samples);
    json_.field("interval_ns", clock.interval);
    json_.field("start_up_ns", clock.start_up);
    json_.field("resolution_ns", clock.resolution_ns);
    json_.field("tick_ns", clock.tick);
    maybe("offset_ns", clock.offset);
    json_.field("ahead_of_system_ns", clock.ahead_of_system);
    maybe("drift", clock.drift);
    maybe("worst_drift", clock.worst_drift);
    json_.field("correction_ppb", clock.correction_ppb);
    json_.field("path_delay_ns", clock.path_delay_ns);
    maybe("holdover", clock.holdover);
    maybe("temperature", clock.warmth);
    maybe("offset_judgement", &clock.offset_judgement);
    maybe("drift_judgement", &clock.drift_judgement);
    list("events", clock.events);
    list("stability", clock.stability);
    json_.values("notes", clock.notes);
  }

  JsonWriter& json_;
};

}  // namespace

void write_json(std::ostream& out, const ClockReport& report) {
  write_document(out, 4, [&](JsonWriter& json) { Writer(json).write(report); });
}

}  // namespace nccl_skew::timesync
