#include "fabric.h"

#include "map.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

bool more_suspect(const SwitchRow& a, const SwitchRow& b) {
  return std::pair(a.slow.size(), b.links) > std::pair(b.slow.size(), a.links);
}

void name_switches(const Routes& routes, const std::map<std::string, SwitchRow>& rows, Finding& finding) {
  std::map<std::string, std::size_t> crossings;
  for (const Link& link : finding.links) {
    for (const Index device : routes.switches_on(link)) ++crossings[routes.name_of(device)];
  }
  std::vector<const SwitchRow*> shared;
  for (const auto& [name, count] : crossings) {
    if (count == finding.links.size()) shared.push_back(&rows.at(name));
  }
  if (crossings.empty() || !finding.ports.empty()) return;
  std::ranges::stable_sort(shared, [](const SwitchRow* a, const SwitchRow* b) { return more_suspect(*a, *b); });
  const std::string list = list_some(shared, 5, ", ", "", [](const SwitchRow* row) {
    return fmt::format("{} ({} of {} at fault)", row->name, row->slow.size(), format_count(row->links, "link"));
  });
  finding.context.push_back(shared.empty()
                                ? "No one switch is on the way of all these links."
                                : fmt::format("Switches on the way of {}: {}.",
                                              finding.links.size() == 1 ? "this link" : "all these links", list));
}

}  // namespace

void group_by_switch(const SwitchTelemetry& telemetry, Report& report) {
  const Routes routes(report.job, report.options.fabric->topology, telemetry);
  report.fabric = draw_map(routes, report);
  std::map<Link, bool> links;  // whether it is in a finding
  for (const LinkRow& row : report.links) links[row.link] = false;
  for (const Finding& finding : report.findings) {
    for (const Link& link : finding.links) links[link] = true;
  }
  std::map<std::string, SwitchRow> rows;
  for (const auto& [link, slow] : links) {
    for (const Index device : routes.switches_on(link)) {
      const std::string& name = routes.name_of(device);
      SwitchRow& row = rows.try_emplace(name, SwitchRow{name}).first->second;
      ++row.links;
      if (slow) row.slow.push_back(link);
    }
  }
  for (Finding& finding : report.findings) name_switches(routes, rows, finding);
  report.switches = values_of(std::move(rows));
  std::ranges::stable_sort(report.switches, more_suspect);

  const auto unknown = indices(report.job.hosts.size(), [&](Index host) { return routes.leaves_of(host).empty(); });
  if (!unknown.empty()) {
    report.warnings.push_back(fmt::format("the topology lacks {} of the job, such as {}",
                                          format_count(unknown.size(), "host"),
                                          report.job.hosts[unknown.front()].name));
  }
}

}  // namespace nccl_skew
