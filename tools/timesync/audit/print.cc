#include "audit.h"
#include "text/format.h"
#include "text/json_writer.h"
#include "text/table.h"

namespace nccl_skew::timesync {

namespace {

std::string_view origin_of(Reading::Number time_source) {
  constexpr std::array<std::pair<int, std::string_view>, 7> kSources{{{0x10, "an atomic clock"},
                                                                      {0x20, "GNSS"},
                                                                      {0x30, "radio"},
                                                                      {0x40, "PTP"},
                                                                      {0x50, "NTP"},
                                                                      {0x60, "a time set by hand"},
                                                                      {0xa0, "its own oscillator"}}};
  const auto* const found = std::ranges::find_if(kSources, [&](const auto& one) { return one.first == time_source; });
  return found != kSources.end() ? found->second : "";
}

std::string describe(const Route& route) {
  const Reading& way = route.first;
  std::string text = fmt::format("{} by {} from {}", format_duration(route.time), way.daemon,
                                 way.source.empty() ? "its device" : way.source);
  if (way.steps_removed) text += fmt::format(", {} away", format_count(*way.steps_removed, "step"));
  if (way.clock_class) text += fmt::format(", of class {}", *way.clock_class);
  if (!origin_of(way.time_source).empty())
    text += fmt::format(", which says that it follows {}", origin_of(way.time_source));
  if (way.traceable) text += *way.traceable != 0 ? " and is traceable to UTC" : " and is not traceable to UTC";
  return text + (way.authentication == "yes"  ? "; authenticated"
                 : way.authentication.empty() ? ""
                                              : "; not authenticated");
}

std::string describe(const Period& period) {
  return fmt::format("{} for {}: {}{}", format_utc(period.begin), format_duration(period.end - period.begin),
                     period.why,
                     period.worst ? fmt::format(", with an error of up to {}", format_duration(*period.worst)) : "");
}

double share_within(const Audit& audit, const HostAudit& host) {
  return std::min(as_real(host.within) / std::max(as_real(audit.to - audit.from), 1.0), 1.0);
}

}  // namespace

void write_text(std::ostream& out, const Audit& audit) {
  const auto failed = static_cast<std::uint64_t>(
      std::ranges::count_if(audit.hosts, [](const HostAudit& host) { return !host.faults.empty(); }));
  write_paragraph(
      out, "",
      fmt::format("{} The period is {} to {}, and the limit ±{}.",
                  failed > 0 ? fmt::format("NOT VERIFIED: the records of {} of {}.", failed,
                                           format_count(audit.hosts.size(), "host"))
                             : fmt::format("The records of {} are verified.", format_count(audit.hosts.size(), "host")),
                  format_utc(audit.from), format_utc(audit.to), format_duration(audit.settings.limit)));
  Table table{{"host", "record", "entries", "watched", "within", "of the period", "excursions", "gaps"}};
  for (const HostAudit& host : audit.hosts) {
    // Rounded down, so that an excursion never shows as 100%.
    table.push_back({host.host, host.faults.empty() ? "verified" : "FAILED", std::to_string(host.entries),
                     format_duration(host.watched), format_duration(host.within),
                     fmt::format("{:.3f}%", std::floor(1e5 * share_within(audit, host)) / 1e3),
                     std::to_string(host.excursions.size()), std::to_string(host.gaps.size())});
  }
  write_table(out << '\n', std::move(table), 2);
  for (const HostAudit& host : audit.hosts) {
    write_paragraph(out << '\n', "", host.host);
    for (const std::string& fault : host.faults) write_paragraph(out, "  FAULT      ", fault);
    for (const Route& route : host.routes) write_paragraph(out, "  path       ", describe(route));
    for (const Period& period : host.excursions) write_paragraph(out, "  excursion  ", describe(period));
    for (const Period& period : host.gaps) write_paragraph(out, "  gap        ", describe(period));
    for (const std::string& key : host.keys) write_paragraph(out, "  key        ", key);
    if (host.entries > 0) write_paragraph(out, "  last hash  ", host.last_hash);
  }
  for (const std::string& warning : audit.warnings) write_paragraph(out << '\n', "Warning: ", warning);
}

void write_json(std::ostream& out, const Audit& audit) {
  write_document(out, 3, [&](JsonWriter& json) {
    const auto write_period = [&](const Period& period) {
      json.field("begin_utc_ns", period.begin.ns);
      json.field("end_utc_ns", period.end.ns);
      json.field("why", period.why);
      json.field("worst_ns", period.worst);
    };
    json.field("verified", audit.verified());
    json.field("limit_ns", audit.settings.limit);
    json.field("from_utc_ns", audit.from.ns);
    json.field("to_utc_ns", audit.to.ns);
    json.objects("hosts", audit.hosts, [&](const HostAudit& host) {
      json.field("host", host.host);
      json.values("faults", host.faults);
      json.field("entries", host.entries);
      json.values("keys", host.keys);
      json.text_or_null("last_hash", host.last_hash);
      json.field("watched_ns", host.watched);
      json.field("within_ns", host.within);
      json.field("within_share", share_within(audit, host));
      json.objects("excursions", host.excursions, write_period);
      json.objects("gaps", host.gaps, write_period);
      json.objects("paths", host.routes, [&](const Route& route) {
        json.field("duration_ns", route.time);
        json.text_or_null("daemon", route.first.daemon);
        json.text_or_null("source", route.first.source);
        json.field("clock_class", route.first.clock_class);
        json.field("steps_removed", route.first.steps_removed);
        json.text_or_null("origin", origin_of(route.first.time_source));
        json.field("traceable", route.first.traceable ? std::optional(*route.first.traceable != 0) : std::nullopt);
        json.text_or_null("authentication", route.first.authentication);
      });
    });
    json.values("warnings", audit.warnings);
  });
}

}  // namespace nccl_skew::timesync
