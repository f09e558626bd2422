#include "baseline.h"

#include <map>

#include "model/report/thresholds.h"
#include "text/format.h"

namespace nccl_skew {
namespace {

using Names = std::set<std::string>;
// What a run was like, by subject.
using Facts = std::map<std::string, Names>;

std::string join(const Names& names) { return list_some(names, 16, ", ", " and {} more"); }

Names without(Names names, const Names& others) {
  std::erase_if(names, [&](const std::string& name) { return others.contains(name); });
  return names;
}

// These differ between any two runs.
bool incidental(const std::string& setting) {
  return setting == "NCCL_SKEW_DIR" || setting == "NCCL_SKEW_JOB" || setting == "NCCL_SKEW_HOST" ||
         setting == "NCCL_HOSTID" || setting == "NCCL_COMM_ID" || setting == "NCCL_DEBUG_FILE";
}

// Communicators have new ids in every run, so they are known by their shape.
void add_communicator(const Report& report, Index index, Facts& facts) {
  const Communicator& communicator = report.job.communicators[index];
  const CommunicatorRow& row = report.communicators[index];
  if (row.collectives == 0) return;
  const std::string shape = fmt::format("{} on {}", format_count(communicator.members.size(), "rank"),
                                        format_count(communicator.hosts, "host"));
  facts["communicators"].insert(shape);
  if (!row.algorithm.empty()) facts["algorithm for " + shape].insert(row.algorithm);
  if (!report.links.empty())
    facts["transport for " + shape].insert(row.networked ? "network" : "NVLink, PCIe or shared memory");
}

Facts facts_of(const Report& report) {
  const Job& job = report.job;
  Facts facts{{"ranks", {std::to_string(job.ranks.size() + job.missing_ranks.size())}}};
  for (const Rank& rank : job.ranks) {
    if (rank.nccl_version != 0) facts["NCCL version"].insert(format_release(rank.nccl_version));
    if (report.sees.settings) facts["net plugin"].insert(rank.external_net ? "loaded" : "none");
  }
  for (const HostRow& host : report.hosts) {
    for (const NicRow& nic : host.nics) {
      facts["transport"].insert(nic.speed_mbps > 0 ? fmt::format("{} at {} Mb/s", nic.network, nic.speed_mbps)
                                                   : nic.network);
    }
  }
  for (Index i = 0; i < job.communicators.size(); ++i) add_communicator(report, i, facts);
  if (report.steps) facts["operations in a step"].insert(std::to_string(report.steps->operations));
  return facts;
}

std::vector<Difference> list_differences(const Report& report, const Report& good) {
  std::vector<Difference> differences;
  Names hosts[2];
  std::map<std::string, std::array<std::string, 2>> settings;
  for (const std::size_t side : {0U, 1U}) {
    const Job& job = side == 0 ? good.job : report.job;
    for (const Host& host : job.hosts) hosts[side].insert(host.name);
    for (const trace::Setting& setting : job.settings) settings[setting.name][side] = setting.value;
  }
  if (hosts[0] != hosts[1])
    differences.push_back({"hosts", join(without(hosts[0], hosts[1])), join(without(hosts[1], hosts[0]))});
  // What only one run recorded is unknown, and no difference.
  const Facts before = facts_of(good);
  for (const auto& [subject, now] : facts_of(report)) {
    const auto then = before.find(subject);
    if (then != before.end() && then->second != now) differences.push_back({subject, join(then->second), join(now)});
  }
  for (const auto& [name, values] : settings) {
    if (values[0] != values[1] && !incidental(name) && report.sees.settings && good.sees.settings)
      differences.push_back({name, values[0], values[1]});
  }
  return differences;
}

std::string signed_duration(double change) { return (change > 0 ? "+" : "") + format_duration(change); }

}  // namespace

BaselineComparison compare_with_baseline(const Report& report, const Report& good) {
  BaselineComparison result{.job = good.job.id, .differences = list_differences(report, good)};
  if (!report.steps || !good.steps || good.steps->mean.total() <= 0) {
    result.summary = fmt::format("Step times cannot be compared: no steps were found in job {}.",
                                 report.steps ? good.job.id : report.job.id);
    return result;
  }
  const StepTime& now = report.steps->mean;
  const StepTime& then = *(result.step = good.steps->mean);
  const double change = now.total() - then.total();
  const std::array<std::pair<double, const char*>, 3> parts{{{now.compute - then.compute, "compute"},
                                                             {now.wait - then.wait, "wait"},
                                                             {now.transfer - then.transfer, "transfer"}}};
  result.summary = fmt::format("A step takes {}, against {} in job {}", format_duration(now.total()),
                               format_duration(then.total()), good.job.id);
  if (std::abs(change) < threshold::kLeastStepChange * then.total()) {
    result.summary += ": about the same.";
    return result;
  }
  result.explained_by =
      std::ranges::max_element(parts, {}, [&](const auto& one) { return one.first * change; })->second;
  result.summary +=
      fmt::format(": {} {}, mostly in {} (compute {}, wait {}, transfer {}).",
                  format_share(std::abs(change) / then.total()), change > 0 ? "longer" : "shorter", result.explained_by,
                  signed_duration(parts[0].first), signed_duration(parts[1].first), signed_duration(parts[2].first));
  if (report.steps->operations != good.steps->operations)
    result.summary += " The two runs' steps hold different operations, so they may not be comparable.";
  if (report.steps->early_stops || good.steps->early_stops)
    result.summary +=
        " Some transfer counts as compute, since NCCL stamped operations as stopped before they had finished.";
  return result;
}

}  // namespace nccl_skew
