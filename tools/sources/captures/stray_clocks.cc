#include "stray_clocks.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

namespace nccl_skew {
namespace {

using Conflicts = std::map<Index, std::set<Index>>;

// Pairs on one host, of which one left a collective before the other came. Once may be a bad stamp.
Conflicts find_conflicts(const Job& job, const std::vector<Meeting>& meetings) {
  constexpr int kFewest = 3;
  constexpr std::size_t kMostCompared = 128;  // ranks of one host
  std::map<std::pair<Index, Index>, int> counts;
  for (const Meeting& meeting : meetings) {
    std::map<Index, Meeting> by_host;
    for (const Call* call : meeting) {
      Meeting& mates = by_host[job.ranks[call->rank].host];
      if (mates.size() < kMostCompared) mates.push_back(call);
    }
    for (const auto& [host, mates] : by_host) {
      for (const Call* left : mates) {
        for (const Call* came : mates) {
          if (came->start - left->stop > 2 * kProfilerStampError) ++counts[{left->rank, came->rank}];
        }
      }
    }
  }
  Conflicts conflicts;
  for (const auto& [pair, count] : counts) {
    if (count < kFewest) continue;
    conflicts[pair.first].insert(pair.second);
    conflicts[pair.second].insert(pair.first);
  }
  return conflicts;
}

// How far from its collectives' other members each rank typically leaves them.
std::map<Index, double> find_distances(const std::vector<Meeting>& meetings, const Conflicts& conflicts) {
  std::map<Index, std::vector<double>> all;
  for (const Meeting& meeting : meetings) {
    std::vector<double> exits;
    for (const Call* call : meeting) exits.push_back(as_real(call->stop - meeting.front()->stop));
    const double usual = median(exits);
    for (const Call* call : meeting) {
      if (conflicts.contains(call->rank))
        all[call->rank].push_back(as_real(call->stop - meeting.front()->stop) - usual);
    }
  }
  std::map<Index, double> distances;
  for (auto& [rank, own] : all) distances[rank] = std::abs(median(own));
  return distances;
}

}  // namespace

void separate_stray_clocks(Job& job, const std::vector<Meeting>& meetings, std::vector<std::string>& warnings) {
  Conflicts conflicts = find_conflicts(job, meetings);
  if (conflicts.empty()) return;
  std::map<Index, double> distances = find_distances(meetings, conflicts);
  std::map<Index, int> namesakes;
  for (;;) {
    const auto& [rank, others] = *std::ranges::max_element(
        conflicts, {}, [&](const auto& c) { return std::pair(c.second.size(), distances[c.first]); });
    if (others.empty()) break;
    const Index home = std::exchange(job.ranks[rank].host, static_cast<Index>(job.hosts.size()));
    Host own = job.hosts[home];
    own.name += fmt::format("#{}", 1 + ++namesakes[home]);
    own.profilers_clock = true;
    warnings.push_back(
        fmt::format("the GPU times of rank {} are not on the clock of the other ranks of {}, so they stand as {}",
                    job.ranks[rank].number, job.hosts[home].name, own.name));
    job.hosts.push_back(std::move(own));
    for (const Index other : std::exchange(conflicts[rank], {})) conflicts[other].erase(rank);
  }
  classify_communicators(job);
}

}  // namespace nccl_skew
