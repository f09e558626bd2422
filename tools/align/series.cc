#include "align/series.h"

#include <map>
#include <set>

#include "model/proof.h"

namespace nccl_skew {
namespace {

bool by_time(const Point& a, const Point& b) { return a.time < b.time; }

// The last rank to arrive has the shortest stay, and measuring that needs no common clock. 0 if unfit.
Nanos transfer_time(const Job& job, const Operation& operation) {
  // In another tool's trace an all-to-all has true stops. It is worth less than a small all-reduce, and better than
  // nothing.
  const bool together = synchronises(operation.function) || (job.imported && operation.function == Function::kAllToAll);
  if (!together || operation.mismatched || job.communicators[operation.communicator].hosts < 2) return 0;
  Nanos shortest = 0;
  for (const Visit& visit : operation.visits) {
    const Nanos stay = std::max<Nanos>(visit.leave - visit.arrival, 1);
    if (visit.usable() && visit.true_stop && (shortest == 0 || stay < shortest)) shortest = stay;
  }
  return shortest;
}

struct Exits {
  Points points;
  std::vector<double> spreads;
};

void add_exits(const Job& job, const Operation& operation, std::map<std::pair<Index, Index>, Exits>& pairs) {
  std::map<Index, std::vector<double>> leaves;
  for (const Visit& visit : operation.visits) {
    if (visit.usable() && visit.true_stop) leaves[job.ranks[visit.rank].host].push_back(as_real(visit.leave));
  }
  const auto centre = [](std::vector<double>& times) {
    std::sort(times.begin(), times.end());
    return (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  };
  auto& [hub, hub_times] = *leaves.begin();
  const double hub_leave = centre(hub_times);
  for (auto& [host, times] : leaves) {
    if (host == hub) continue;
    Exits& exits = pairs[{hub, host}];
    exits.points.push_back({hub_leave, centre(times) - hub_leave});
    exits.spreads.push_back(std::max(times.back() - times.front(), hub_times.back() - hub_times.front()));
  }
}

// A link's latency can be told from the clocks' offset only on a round trip, so links on no cycle are left out.
void keep_cycles(std::vector<Series>& all) {
  for (std::size_t before = 0; before != all.size();) {
    before = all.size();
    std::set<std::pair<int, Index>> senders;
    std::set<std::pair<int, Index>> receivers;
    for (const Series& series : all) {
      senders.emplace(series.size_class, series.from);
      receivers.emplace(series.size_class, series.to);
    }
    std::erase_if(all, [&](const Series& s) {
      return !receivers.contains({s.size_class, s.from}) || !senders.contains({s.size_class, s.to});
    });
  }
}

}  // namespace

std::vector<Series> exit_series(const Job& job, const Segment& segment) {
  std::map<Index, std::vector<std::pair<Nanos, const Operation*>>> by_communicator;
  for (const Operation& operation : segment.operations) {
    if (const Nanos transfer = transfer_time(job, operation))
      by_communicator[operation.communicator].emplace_back(transfer, &operation);
  }
  std::vector<Series> all;
  for (auto& [communicator, operations] : by_communicator) {
    // Only the small ones: ranks leave large ones milliseconds apart.
    const Nanos small = quantile(operations, 0.2).first;
    std::map<std::pair<Index, Index>, Exits> pairs;
    for (const auto& [transfer, operation] : operations) {
      if (transfer <= 3 * small) add_exits(job, *operation, pairs);
    }
    for (auto& [hosts, exits] : pairs) {
      std::sort(exits.points.begin(), exits.points.end(), by_time);
      all.push_back({Series::kExits, hosts.first, hosts.second, 0, as_real(small), median(exits.spreads),
                     std::move(exits.points)});
    }
  }
  return all;
}

std::vector<Series> one_way_series(const Job& job, const Segment& segment) {
  constexpr std::size_t kFewestMessages = 4;
  std::map<std::tuple<Index, Index, int>, Points> links;
  for (const Wire& wire : segment.wires) {
    const Index from = job.ranks[wire.from].host;
    const Index to = job.ranks[wire.to].host;
    if (wire.proves && from != to)
      links[{from, to, size_class(wire.bytes)}].push_back({as_real(wire.begin), as_real(wire.end - wire.begin)});
  }
  std::vector<Series> all;
  for (auto& [link, points] : links) {
    if (points.size() < kFewestMessages) continue;
    std::sort(points.begin(), points.end(), by_time);
    all.push_back({Series::kOneWay, std::get<0>(link), std::get<1>(link), std::get<2>(link), 0, 0, std::move(points)});
  }
  keep_cycles(all);
  return all;
}

}  // namespace nccl_skew
