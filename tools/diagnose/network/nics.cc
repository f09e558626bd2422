
#include "network.h"
#include "text/format.h"

namespace nccl_skew {

namespace {

using Places = std::set<std::pair<Index, std::string>>;  // hosts and their NICs

std::string describe(const Job& job, const Places& places) {
  const auto name = [&](const auto& place) { return place.second + " on " + job.hosts[place.first].name; };
  return places.empty() ? "an unknown NIC" : "NIC " + list_some(places, 4, ", ", " and {} more", name);
}

void add_context(const Report& report, Finding& finding) {
  const Job& job = report.job;
  Places senders;
  Places receivers;
  for (const Link& link : finding.links) {
    const LinkRow* row = report.find_link(link);
    if (row != nullptr && !row->from_nic.empty()) senders.emplace(job.ranks[link.from].host, row->from_nic);
    if (row != nullptr && !row->to_nic.empty()) receivers.emplace(job.ranks[link.to].host, row->to_nic);
  }
  if (senders.empty() && receivers.empty()) return;
  finding.context.push_back(
      fmt::format("The messages go from {} to {}.", describe(job, senders), describe(job, receivers)));
}

}  // namespace

void name_nics(Report& report) {
  for (Finding& finding : report.findings) add_context(report, finding);
}

}  // namespace nccl_skew
