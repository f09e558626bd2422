#include "statuses.h"

#include "text/format.h"

namespace nccl_skew {

using trace::PhcState;
using trace::SyncState;

void ClockStatuses::Matter::add(Index host, const std::string& text) {
  if (hosts.insert(host).second && *hosts.begin() == host) example = text;
}

void ClockStatuses::observe(const Alignment& alignment) {
  for (Index host = 0; host < alignment.hosts.size(); ++host) {
    for (const trace::SyncStatus& status : alignment.hosts[host].troubles) {
      if (!status.problem.empty()) phcs_[status.phc].add(host, status.problem);
      if (status.state == SyncState::kUnlocked || status.state == SyncState::kHoldover)
        daemons_[status.state].add(host, status.daemon);
    }
  }
}

std::string ClockStatuses::name_hosts(const std::set<Index>& hosts) const {
  const std::string& first = job_.hosts[*hosts.begin()].name;
  return hosts.size() == 1 ? first : fmt::format("{} and {}", first, format_count(hosts.size() - 1, "other host"));
}

std::string ClockStatuses::reason_for_no_phc() const {
  const auto first = std::ranges::min_element(phcs_, {}, [](const auto& entry) { return *entry.second.hosts.begin(); });
  return first == phcs_.end()
             ? ""
             : fmt::format(": on {}, {}", job_.hosts[*first->second.hosts.begin()].name, first->second.example);
}

void ClockStatuses::add_warnings(Report& report) const {
  const bool any_phc = contains(report.hosts, trace::ClockSource::kPhc, &HostRow::source);
  for (const auto& [state, matter] : phcs_) {
    // Most clusters run on NTP, and many containers are given no PHC. That is part of the one line about clocks.
    const bool ordinary = state == PhcState::kOff || state == PhcState::kAbsent || state == PhcState::kForbidden ||
                          state == PhcState::kUndisciplined;
    if (ordinary && !any_phc) continue;
    report.warnings.push_back(fmt::format(
        "on {}, {}; {}", name_hosts(matter.hosts), matter.example,
        state == PhcState::kInUse ? "it is used because NCCL_SKEW_PHC names it" : "the system clock stood in"));
  }
  for (const auto& [state, matter] : daemons_) {
    report.warnings.push_back(fmt::format("on {}, {} was {} during the run; times are corrected for it",
                                          name_hosts(matter.hosts), matter.example,
                                          state == SyncState::kHoldover ? "in holdover" : "not locked"));
  }

  std::map<std::string, std::set<Index>> followers;
  for (Index host = 0; host < report.hosts.size(); ++host) {
    const auto& status = report.hosts[host].status;
    if (status && status->daemon == "ptp4l" && !status->grandmaster.empty())
      followers[status->grandmaster].insert(host);
  }
  if (followers.size() < 2) return;
  const auto name = [&](const auto& one) { return fmt::format("{} ({})", one.first, name_hosts(one.second)); };
  report.warnings.push_back("the hosts follow different grandmasters: " +
                            list_some(followers, 4, ", ", ", and {} more", name));
}

}  // namespace nccl_skew
