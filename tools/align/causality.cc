#include "causality.h"

#include <deque>

namespace nccl_skew {
namespace {

// Bellman-Ford with a queue, since a slack may be negative. Empty for a negative cycle.
std::vector<Nanos> shortest_paths(std::size_t size, const std::vector<Inequality>& edges, Index root, bool reversed) {
  std::vector<Index> ends(size + 1);  // of each node's edges
  for (const Inequality& edge : edges) ++ends[(reversed ? edge.to : edge.from) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<std::pair<Index, Nanos>> leaving(edges.size());
  for (const Inequality& edge : edges)
    leaving[ends[reversed ? edge.to : edge.from]++] = {reversed ? edge.from : edge.to, edge.slack};

  constexpr Nanos kFar = Nanos{1} << 61;
  std::vector<Nanos> distance(size, kMaxTime);
  std::vector<Index> hops(size);
  std::vector<char> queued(size);
  std::deque<Index> queue{root};
  distance[root] = 0;
  // Far more than any sound graph needs, and it keeps a contradiction from taking quadratic time.
  for (std::size_t budget = 200 * size + 1000; !queue.empty(); queue.pop_front()) {
    if (budget-- == 0) return {};
    const Index node = queue.front();
    queued[node] = 0;
    for (Index edge = node == 0 ? 0 : ends[node - 1]; edge < ends[node]; ++edge) {
      const auto [next, slack] = leaving[edge];
      const Nanos through = distance[node] + slack;
      if (through >= std::min(distance[next], kFar)) continue;
      distance[next] = through;
      hops[next] = hops[node] + 1;
      if (next == root || hops[next] > size || through < -kFar) return {};
      if (queued[next] == 0) queue.push_back(next);
      queued[next] = 1;
    }
  }
  return distance;
}

}  // namespace

void add_inequality(std::vector<Inequality>& all, Index from, Index to, double slack) {
  if (slack < kInfinity) all.push_back({from, to, to_nanos(slack) + 1});
}

std::vector<Interval> bound_errors(std::size_t clocks, const std::vector<Inequality>& inequalities, Index root) {
  const std::vector<Nanos> outward = shortest_paths(clocks, inequalities, root, false);
  if (outward.empty()) return {};
  const std::vector<Nanos> inward = shortest_paths(clocks, inequalities, root, true);
  if (inward.empty()) return {};
  const auto real = [](Nanos distance) { return distance == kMaxTime ? kInfinity : as_real(distance); };
  std::vector<Interval> errors(clocks);
  for (std::size_t i = 0; i < clocks; ++i) errors[i] = {-real(inward[i]), real(outward[i])};
  return errors;
}

Causality::Causality(double begin, double end, Stability stability)
    : begin_(begin), per_time_(kStretches / std::max(end - begin, 1.0)), stability_(stability) {}

}  // namespace nccl_skew
