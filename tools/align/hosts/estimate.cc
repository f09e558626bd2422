#include "estimate.h"

#include <array>
#include <span>
#include <utility>

#include "model/report/thresholds.h"
#include "network_fit.h"
#include "util/key_index.h"

namespace nccl_skew {
namespace {

constexpr double kMaxSlope = 2 * kSteeredClocks.drift;
constexpr double kFastestSlew = 0.1;  // chrony's is a twelfth
constexpr double kStampNoise = 500;
// Wrong by more than this, a clock is first brought near, since the fit only refines.
constexpr double kGrossError = 1 * kSecond;

std::vector<double> detrended(std::span<const Point> points, double slope, double middle) {
  return to_vector(points, [&](const Point& point) { return point.value - slope * (point.time - middle); });
}

// Tukey's resistant line: through the medians of the outer thirds, refined twice.
double resistant_slope(const Points& points) {
  const std::span all(points);
  const auto left = all.first(points.size() / 3);
  const auto right = all.last(points.size() / 3);
  const double span = right[right.size() / 2].time - left[left.size() / 2].time;
  double slope = 0;
  for (int round = 0; round < 3 && span > 0; ++round)
    slope += (median(detrended(right, slope, 0)) - median(detrended(left, slope, 0))) / span;
  return std::clamp(slope, -kFastestSlew, kFastestSlew);
}

struct Level {
  double value;
  double scatter;
};

// Exits scatter about the truth, and so do acknowledgements, since either end may be slow to notice. Messages pile up
// against it from above.
Level level_of(const Series& series, double slope, double middle) {
  std::vector<double> values = detrended(series.points, slope, middle);
  if (series.type != Series::kOneWay) return {median(values), 1.5 * median_deviation(values)};
  const double least = *std::ranges::min_element(values);
  return {least, quantile(values, 0.25 + 1 / as_real(values.size())) - least};
}

// Of many links, one will have a few messages that agree by chance. So those are judged by their whole range.
constexpr std::size_t kEnoughMessages = 12;
double range_of(const Series& series, double slope) {
  const auto [least, most] = std::ranges::minmax(detrended(series.points, slope, 0));
  return most - least;
}

// A series in brief, for the leader to fit.
struct Brief {
  Gap gap;
  Index communicator = 0;
  double doubt = 0;
  bool exits = false;

  auto key() const { return std::tuple(gap.latency_class, communicator, gap.from, gap.to); }
};

Brief brief_of(const Series& series, double difference, double sigma, double doubt = 0) {
  return {{series.from, series.to, difference, sigma, series.type == Series::kExits ? -1 : series.size_class},
          series.communicator,
          doubt,
          series.type == Series::kExits};
}

// With too few points its sigma is infinite.
Brief brief_rate(const Series& series, double middle) {
  const double span = series.points.back().time - series.points.front().time;
  if (series.points.size() < 6 || span <= 0) return brief_of(series, 0, kInfinity);
  const bool exits = series.type == Series::kExits;
  const double slope =
      series.type == Series::kOneWay ? line_under(series.points, kMaxSlope).slope : resistant_slope(series.points);
  const double scatter = level_of(series, slope, middle).scatter / std::sqrt(as_real(series.points.size()));
  // Where ranks leave depends on who came last, which a fault changes for a while.
  return brief_of(series, -slope, (kStampNoise + 6 * scatter + (exits ? series.transfer / 16 : 0)) / span);
}

// With only a `pair` of hosts, nothing shows how ranks usually leave.
Brief brief_level(const Series& series, double slope, double middle, bool pair) {
  const Level level = level_of(series, slope, middle);
  const std::size_t count = series.points.size();
  const double noise = kStampNoise + level.scatter / std::sqrt(as_real(count));
  if (series.type == Series::kExits) {
    const double few = count < 4 ? series.transfer / 4 : 0;
    return brief_of(series, -level.value, noise + series.transfer / 4 + series.disagreement / 2,
                    level.scatter / 2 + series.disagreement / 2 + few + series.transfer / (pair ? 8 : 100));
  }
  if (series.type == Series::kAcks)
    return brief_of(series, -level.value, kStampNoise + level.scatter + series.transfer / 8,
                    level.scatter + series.transfer);
  // A tenth of its time at 200 Gb/s.
  const double size_error = series.size_class > 0 ? std::exp2(series.size_class / 4.0) / 250 : 0;
  return brief_of(series, -level.value, noise + size_error,
                  (count < kEnoughMessages ? range_of(series, slope) : level.scatter) + size_error);
}

// A link's latency can be told from the clocks' offset only on a round trip. So a host that only sends or only
// receives messages of some size loses those links, until there is none left that does.
void keep_cycles(std::vector<Brief>& all) {
  struct Node {
    std::array<int, 2> degrees{};  // out and in
    std::vector<Index> links;
  };
  Keyed<Node> keyed;
  std::vector<Node>& nodes = keyed.values();
  const auto node_of = [&](const Gap& gap, int side) {
    return keyed.add(hash_of(gap.latency_class, side == 0 ? gap.from : gap.to));
  };
  for (Index link = 0; link < all.size(); ++link) {
    for (int side = 0; side < 2 && all[link].gap.latency_class >= 0; ++side) {
      const Index node = node_of(all[link].gap, side);
      ++nodes[node].degrees[side];
      nodes[node].links.push_back(link);
    }
  }
  std::vector<bool> dropped(all.size());
  std::vector<Index> suspects(nodes.size());
  std::iota(suspects.begin(), suspects.end(), 0);
  while (!suspects.empty()) {
    Node& node = nodes[suspects.back()];
    suspects.pop_back();
    if (node.degrees[0] > 0 && node.degrees[1] > 0) continue;
    for (const Index link : std::exchange(node.links, {})) {
      for (int side = 0; side < 2 && !dropped[link]; ++side)
        --nodes[suspects.emplace_back(node_of(all[link].gap, side))].degrees[side];
      dropped[link] = true;
    }
  }
  std::erase_if(all, [&](const Brief& brief) { return dropped[&brief - all.data()]; });
}

std::vector<Brief> gather(Workers& workers, const std::vector<Series>& series, const auto& make_brief) {
  std::vector<Brief> briefs = workers.to_leader(to_vector(series, make_brief));
  std::ranges::sort(briefs, {}, &Brief::key);
  keep_cycles(briefs);
  return briefs;
}

// The mean latency of each cycle that is found by following one link out of every host.
std::vector<double> cycle_latencies(const std::vector<Brief>& links, std::size_t hosts) {
  std::vector<const Gap*> onward(hosts);
  for (const Brief& link : links) onward[link.gap.from] = &link.gap;
  std::vector<double> latencies;
  std::vector<Index> walks(hosts, kNobody);
  for (Index start = 0; start < hosts; ++start) {
    Index host = start;
    for (; onward[host] != nullptr && walks[host] == kNobody; host = onward[host]->to) walks[host] = start;
    if (walks[host] != start) continue;
    double sum = -onward[host]->difference;
    std::size_t hops = 1;
    for (Index next = onward[host]->to; next != host; next = onward[next]->to, ++hops) sum -= onward[next]->difference;
    latencies.push_back(sum / as_real(hops));
  }
  return latencies;
}

// A communicator's exits are all measured against one host, and share that host's error. When they are many they would
// outvote everything else that is known of it. So they get a node of their own, to which the host is one more member.
std::vector<double> fit_hosts(std::vector<Brief> briefs, std::vector<double> priors, double least_spread) {
  constexpr std::size_t kMany = 64;
  const std::size_t hosts = priors.size();
  std::vector<Gap> edges;
  const auto hub_of = [](const Brief& brief) { return std::tie(brief.exits, brief.communicator, brief.gap.from); };
  for_each_run(briefs, hub_of, [&](std::span<Brief> members) {
    if (members.front().exits && members.size() >= kMany) {
      const auto node = static_cast<Index>(priors.size());
      const Index hub = members.front().gap.from;
      std::vector<double> places;
      std::vector<double> sigmas;
      for (Brief& member : members) {
        member.gap.from = node;
        places.push_back(priors[member.gap.to] - member.gap.difference);
        sigmas.push_back(member.gap.sigma);
      }
      priors.push_back(median(places));
      edges.push_back({node, hub, 0, median(sigmas)});
    }
    for (const Brief& member : members) edges.push_back(member.gap);
  });
  std::vector<double> values = fit_network(edges, priors, least_spread);
  values.resize(hosts);
  return values;
}

std::vector<double> fit_rates(std::vector<Brief> briefs, const std::vector<Line>& priors, double max_rate) {
  for (Brief& brief : briefs) brief.gap.latency_class = -1;
  std::vector<double> rates =
      to_vector(priors, [&](const Line& prior) { return std::abs(prior.slope) <= max_rate ? prior.slope : 0; });
  // A rate from noisy edges can be far worse than the clocks' own, so an edge counts only if it could improve on them.
  constexpr double kClockRateError = 10e-6;
  std::erase_if(briefs, [&](const Brief& brief) {
    const Gap& edge = brief.gap;
    return std::isinf(edge.sigma) || std::abs(edge.difference) > max_rate || edge.sigma > max_rate / 4 ||
           (edge.sigma > kClockRateError &&
            std::abs(edge.difference - (rates[edge.to] - rates[edge.from])) < 3 * edge.sigma);
  });
  return fit_hosts(std::move(briefs), rates, 0.2e-6);
}

// Spreads outward from one host, and moves any prior that is grossly wrong.
void bring_near(const std::vector<Gap>& edges, std::vector<double>& priors) {
  std::vector<std::vector<const Gap*>> touching(priors.size());
  for (const Gap& edge : edges) {
    touching[edge.from].push_back(&edge);
    touching[edge.to].push_back(&edge);
  }
  std::vector<bool> placed(priors.size());
  for (Index start = 0; start < priors.size(); ++start) {
    if (placed[start]) continue;
    placed[start] = true;
    std::vector<Index> queue{start};
    for (std::size_t next = 0; next < queue.size(); ++next) {
      for (const Gap* edge : touching[queue[next]]) {
        const Index other = edge->from == queue[next] ? edge->to : edge->from;
        if (placed[other]) continue;
        placed[other] = true;
        queue.push_back(other);
        const double wanted = priors[queue[next]] + (other == edge->to ? edge->difference : -edge->difference);
        if (std::abs(wanted - priors[other]) > kGrossError + 4 * edge->sigma) priors[other] = wanted;
      }
    }
  }
}

}  // namespace

std::vector<HostEstimate> estimate_hosts(Workers& workers, const std::vector<Series>& series,
                                         const std::vector<Line>& priors, const std::vector<double>& known_offsets,
                                         double middle, double max_rate) {
  std::vector<Brief> briefs = gather(workers, series, [&](const Series& one) { return brief_rate(one, middle); });
  const std::vector<double> rates = workers.broadcast(fit_rates(briefs, priors, max_rate));
  briefs = gather(workers, series, [&](const Series& one) {
    return brief_level(one, rates[one.from] - rates[one.to], middle, priors.size() == 2);
  });

  std::vector<HostEstimate> hosts(priors.size());
  std::vector<Gap> edges;
  for (const Brief& brief : briefs) {
    edges.push_back(brief.gap);
    for (const Index host : {brief.gap.from, brief.gap.to})
      hosts[host].doubt = std::min(hosts[host].doubt, kStampNoise + brief.doubt);
  }
  std::vector<double> starts;
  for (std::size_t host = 0; host < hosts.size(); ++host)
    starts.push_back(priors[host].value - (std::isinf(hosts[host].doubt) ? known_offsets[host] : 0));
  bring_near(edges, starts);
  const std::vector<double> offsets = fit_hosts(std::move(briefs), starts, 1 * kMicrosecond);
  for (std::size_t host = 0; host < hosts.size(); ++host) hosts[host].correction = {offsets[host], rates[host]};
  return workers.broadcast(std::move(hosts));
}

// Over sockets a send completes once the kernel has the data, which says nothing of its arrival. Round a cycle of hosts
// the clocks cancel, so there it shows whether completions come after arrivals, and by how much.
std::optional<double> find_ack_latency(Workers& workers, const std::vector<Series>& acks, std::size_t hosts,
                                       double middle) {
  const std::vector<Brief> briefs = gather(workers, acks, [&](const Series& one) {
    return brief_of(one, -level_of(one, resistant_slope(one.points), middle).value, 0);
  });
  const std::vector<double> latencies = cycle_latencies(briefs, hosts);
  const bool acknowledged = !latencies.empty() && std::ranges::min(latencies) > kStampNoise &&
                            std::ranges::max(latencies) < threshold::kLongestAck;
  const double latency = workers.broadcast(acknowledged ? std::ranges::max(latencies) : 0);
  return only_if(latency > 0, latency);
}

std::optional<double> find_jump(const std::vector<Series>& exits) {
  constexpr std::size_t kSide = 5;
  constexpr double kSmallestJump = 25 * kMicrosecond;
  std::optional<double> when;
  double largest = 0;
  for (const Series& series : exits) {
    const std::span points(series.points);
    if (points.size() < 2 * kSide) continue;
    std::vector<double> moves;
    for (std::size_t i = 1; i < points.size(); ++i) moves.push_back(std::abs(points[i].value - points[i - 1].value));
    const double threshold = kSmallestJump + 10 * median(moves) + series.disagreement;
    for (std::size_t i = kSide; i + kSide <= points.size(); ++i) {
      if (moves[i - 1] < std::max(threshold, largest)) continue;
      const double shift =
          median(detrended(points.subspan(i, kSide), 0, 0)) - median(detrended(points.subspan(i - kSide, kSide), 0, 0));
      if (std::abs(shift - (points[i].value - points[i - 1].value)) > moves[i - 1] / 4) continue;  // it did not stay
      largest = moves[i - 1];
      when = (points[i].time + points[i - 1].time) / 2;
    }
  }
  return when;
}

}  // namespace nccl_skew
