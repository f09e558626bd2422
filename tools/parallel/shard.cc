#include "shard.h"

#include "util/numbers.h"

namespace nccl_skew {

// A process's hosts are assigned to its threads in runs with about as many ranks, so that neighbours stay together.
Shard::Shard(const Job& job, Workers& workers, const std::vector<Index>& processes)
    : job_(job), workers_(workers), residents_(job.hosts.size()) {
  const std::span<const std::size_t> firsts = workers.first_workers();
  const auto process_of = [&](Index host) { return processes.empty() ? 0 : processes[host]; };
  std::vector<std::size_t> sizes(job.hosts.size());
  std::vector<std::size_t> totals(firsts.size());
  for (const Rank& rank : job.ranks) {
    ++sizes[rank.host];
    ++totals[process_of(rank.host)];
  }
  std::vector<std::size_t> assigned(firsts.size());
  for (Index host = 0; host < job.hosts.size(); ++host) {
    const std::size_t process = process_of(host);
    const std::size_t threads = firsts[process + 1] - firsts[process];
    const std::size_t thread = (2 * assigned[process] + sizes[host]) * threads / (2 * totals[process] + 1);
    assigned[process] += sizes[host];
    host_homes_.push_back(static_cast<Index>(firsts[process] + thread));
    if (host_homes_.back() == workers.me()) hosts_.push_back(host);
  }

  std::vector<Index> filled(workers.size());
  for (Index rank = 0; rank < job.ranks.size(); ++rank) {
    const Index home = host_homes_[job.ranks[rank].host];
    places_.push_back({home, filled[home]++});
    if (home != workers.me()) continue;
    ranks_.push_back(rank);
    residents_[job.ranks[rank].host].push_back(rank);
  }
  regroup();
}

void Shard::regroup() {
  communicators_.resize(job_.communicators.size());
  std::vector<Index> homes;
  for (std::size_t index = 0; index < communicators_.size(); ++index) {
    homes.clear();
    for (const Index rank : job_.communicators[index].members) {
      if (rank != kNobody) homes.push_back(home_of(rank));
    }
    Group& group = communicators_[index];
    if (homes.empty()) {
      group = {0};
      continue;
    }
    group = {contains(homes, group.owner) ? group.owner : homes[hash_of(index + 1) % homes.size()],
             static_cast<Index>(std::ranges::count(homes, workers_.me())),
             std::ranges::count(homes, homes.front()) < std::ssize(homes)};
  }
}

}  // namespace nccl_skew
