#include "align/causality.h"

#include <deque>

namespace nccl_skew {
namespace {

// Bellman-Ford with a queue, since a slack may be negative. Empty for a negative cycle.
std::vector<double> shortest_paths(std::size_t size, const std::vector<Causality::Edge>& edges, Index root,
                                   bool reversed) {
  std::vector<std::vector<std::pair<Index, double>>> leaving(size);
  for (const auto& edge : edges)
    leaving[reversed ? edge.to : edge.from].emplace_back(reversed ? edge.from : edge.to, edge.slack);
  std::vector<double> distance(size, kInfinity);
  std::vector<std::size_t> hops(size);
  std::vector<bool> queued(size);
  std::deque<Index> queue{root};
  distance[root] = 0;
  // Far more than any sound graph needs, and it keeps a contradiction from taking quadratic time.
  for (std::size_t budget = 200 * size + 1000; !queue.empty(); queue.pop_front()) {
    if (budget-- == 0) return {};
    const Index node = queue.front();
    queued[node] = false;
    for (const auto& [next, slack] : leaving[node]) {
      if (distance[node] + slack >= distance[next] - 1) continue;
      distance[next] = distance[node] + slack;
      hops[next] = hops[node] + 1;
      if (next == root || hops[next] > size) return {};
      if (!queued[next]) queue.push_back(next);
      queued[next] = true;
    }
  }
  return distance;
}

}  // namespace

Causality::Causality(std::size_t clocks, double begin, double end, Stability stability)
    : clocks_(clocks), begin_(begin), stretch_(std::max(end - begin, 1.0) / kStretches), stability_(stability) {}

void Causality::precedes(Index from, double earlier, Index to, double later) {
  if (from == to) return;
  const auto [at, fresh] = edges_.try_emplace(std::uint64_t{from} << 32 | to);
  if (fresh) at->second.fill({0, kInfinity});
  // The errors move a little between the two events, and times were rounded.
  const double slack = later - earlier + std::abs(later - earlier) * stability_.drift + 2;
  Point& best = at->second[static_cast<std::size_t>(std::clamp((earlier - begin_) / stretch_, 0.0, kStretches - 1.0))];
  if (slack < best.value) best = {earlier, slack};
}

std::vector<Interval> Causality::errors_at(double time, Index root, std::vector<Edge> known) const {
  Points ceiling;
  for (const auto& [pair, points] : edges_) {
    ceiling.clear();
    std::copy_if(points.begin(), points.end(), std::back_inserter(ceiling),
                 [](const Point& p) { return std::isfinite(p.value); });
    known.push_back({static_cast<Index>(pair >> 32), static_cast<Index>(pair), most_at(ceiling, time, stability_)});
  }
  const std::vector<double> outward = shortest_paths(clocks_, known, root, false);
  const std::vector<double> inward = shortest_paths(clocks_, known, root, true);
  if (outward.empty() || inward.empty()) return {};
  std::vector<Interval> errors(clocks_);
  for (std::size_t i = 0; i < clocks_; ++i) errors[i] = {-inward[i], outward[i]};
  return errors;
}

}  // namespace nccl_skew
