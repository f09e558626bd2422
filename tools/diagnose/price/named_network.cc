#include "named_network.h"

#include <map>
#include <set>

namespace nccl_skew {
namespace {

using Traffic = std::map<Index, double>;  // operations, by communicator

// What these links added beyond what the others add to the same messages, scaled from their samples to every operation
// that may have crossed them.
double drag_of(const std::set<Link>& links, const Accounts& accounts, const Traffic& traffic, const Job& job) {
  std::map<std::uint64_t, std::vector<double>> others;  // their mean drags, by site
  std::vector<const Account*> named;
  for (const Account* account : accounts.of_type(Account::kLink)) {
    if (account->operations == 0) continue;
    if (links.contains(account->link)) {
      named.push_back(account);
    } else {
      others[account->site].push_back(as_real(account->drag) / as_real(account->operations));
    }
  }
  std::map<std::uint64_t, double> ordinary;
  for (auto& [site, drags] : others) ordinary[site] = median(drags);
  std::map<Index, std::vector<Index>> communicators_of;
  for (const auto& [communicator, operations] : traffic) {
    for (const Index rank : job.communicators[communicator].members) communicators_of[rank].push_back(communicator);
  }

  double total = 0;
  for_each_run(named, &Account::link, [&](auto own) {
    double drag = 0;
    double sampled = 0;
    for (const Account* account : own) {
      drag += as_real(account->drag) - ordinary[account->site] * as_real(account->operations);
      sampled += as_real(account->operations);
    }
    double carried = 0;
    for (const Index communicator : communicators_of[own.front()->link.from]) {
      if (std::ranges::binary_search(communicators_of[own.front()->link.to], communicator))
        carried += traffic.at(communicator);
    }
    total += std::max(drag, 0.0) * std::max(carried / sampled, 1.0);
  });
  return total;
}

}  // namespace

// It is no more than the findings added. A share by delays would be too small in a large job, whose noise adds up over
// thousands of transfers that run side by side.
LostTime price_named_network(const LostTime& whole, const Accounts& accounts, const Report& report) {
  std::set<Link> links;
  std::set<Index> groups;
  for (const Finding& finding : report.findings) {
    if (finding.cause != Cause::kNetworkJitter) continue;
    links.insert(finding.links.begin(), finding.links.end());
    if (finding.kind == Kind::kGroup) groups.insert(finding.communicator);
  }
  if (links.empty() && groups.empty()) return {};
  Traffic traffic;
  for (const Account* account : accounts.of_type(Account::kTraffic))
    traffic[account->subject] = as_real(account->operations);
  // A communicator with links is named only when they all slowed.
  if (std::ranges::any_of(groups, [&](Index group) { return traffic.contains(group); })) return whole;

  double added = drag_of(links, accounts, traffic, report.job);
  for (const Account* account : accounts.of_type(Account::kGroup))
    added += groups.contains(account->subject) ? as_real(account->delay) : 0;
  if (added >= whole.likely) return whole;
  return {added, whole.lower * added / whole.likely, whole.upper};
}

}  // namespace nccl_skew
