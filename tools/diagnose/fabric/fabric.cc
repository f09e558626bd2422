#include "fabric.h"

#include "text/format.h"

namespace nccl_skew {
namespace {

using Names = std::set<std::string>;

class Routes {
 public:
  Routes(const Topology& topology, const Job& job) : topology_(topology), job_(job) {
    for (const Host& host : job.hosts) {
      // Slurm's name for a node is mostly its host name without the domain.
      auto found = topology.leaves.find(host.name);
      if (found == topology.leaves.end()) found = topology.leaves.find(host.name.substr(0, host.name.find('.')));
      leaves_.push_back(found != topology.leaves.end() ? Names(found->second.begin(), found->second.end()) : Names());
    }
  }

  bool knows(Index host) const { return !leaves_[host].empty(); }

  // The switches that it may cross: both ends' own, and their parents up to the first that they share.
  const Names& of(const Link& link) {
    constexpr int kMostLevels = 16;
    const Index from = job_.ranks[link.from].host;
    const Index to = job_.ranks[link.to].host;
    const auto [known, fresh] = routes_.try_emplace({from, to});
    Names& route = known->second;
    std::array<Names, 2> ends{leaves_[from], leaves_[to]};
    for (int level = 0; fresh && from != to && level < kMostLevels; ++level) {
      Names shared;
      std::set_intersection(ends[0].begin(), ends[0].end(), ends[1].begin(), ends[1].end(),
                            std::inserter(shared, shared.end()));
      route.insert(shared.begin(), shared.end());
      if (!shared.empty()) break;
      for (Names& end : ends) {
        route.insert(end.begin(), end.end());
        end = parents_of(end);
      }
    }
    return route;
  }

 private:
  Names parents_of(const Names& switches) const {
    Names all;
    for (const std::string& name : switches) {
      if (const auto found = topology_.parents.find(name); found != topology_.parents.end())
        all.insert(found->second.begin(), found->second.end());
    }
    return all;
  }

  const Topology& topology_;
  const Job& job_;
  std::vector<Names> leaves_;  // by host
  std::map<std::pair<Index, Index>, Names> routes_;
};

bool more_suspect(const SwitchRow& a, const SwitchRow& b) {
  return std::pair(a.slow.size(), b.links) > std::pair(b.slow.size(), a.links);
}

void name_switches(Routes& routes, const std::map<std::string, SwitchRow>& rows, Finding& finding) {
  std::map<std::string, std::size_t> crossings;
  for (const Link& link : finding.links) {
    for (const std::string& name : routes.of(link)) ++crossings[name];
  }
  std::vector<const SwitchRow*> shared;
  for (const auto& [name, count] : crossings) {
    if (count == finding.links.size()) shared.push_back(&rows.at(name));
  }
  if (crossings.empty()) return;
  std::stable_sort(shared.begin(), shared.end(),
                   [](const SwitchRow* a, const SwitchRow* b) { return more_suspect(*a, *b); });
  const std::string list = list_some(shared, 5, ", ", "", [](const SwitchRow* row) {
    return fmt::format("{} ({} of {} at fault)", row->name, row->slow.size(), format_count(row->links, "link"));
  });
  finding.context.push_back(shared.empty()
                                ? "No one switch is on the way of all these links."
                                : fmt::format("Switches on the way of {}: {}.",
                                              finding.links.size() == 1 ? "this link" : "all these links", list));
}

}  // namespace

void group_by_switch(const Topology& topology, Report& report) {
  Routes routes(topology, report.job);
  std::map<Link, bool> links;  // whether it is in a finding
  for (const LinkRow& row : report.links) links[row.link] = false;
  for (const Finding& finding : report.findings) {
    for (const Link& link : finding.links) links[link] = true;
  }
  std::map<std::string, SwitchRow> rows;
  for (const auto& [link, slow] : links) {
    for (const std::string& name : routes.of(link)) {
      SwitchRow& row = rows.try_emplace(name, SwitchRow{name}).first->second;
      ++row.links;
      if (slow) row.slow.push_back(link);
    }
  }
  for (Finding& finding : report.findings) name_switches(routes, rows, finding);
  for (auto& [name, row] : rows) report.switches.push_back(std::move(row));
  std::stable_sort(report.switches.begin(), report.switches.end(), more_suspect);

  std::vector<Index> unknown;
  for (Index host = 0; host < report.job.hosts.size(); ++host) {
    if (!routes.knows(host)) unknown.push_back(host);
  }
  if (!unknown.empty()) {
    report.warnings.push_back(fmt::format("the topology lacks {} of the job, such as {}",
                                          format_count(unknown.size(), "host"),
                                          report.job.hosts[unknown.front()].name));
  }
}

}  // namespace nccl_skew
