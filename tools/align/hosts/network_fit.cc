// Iteratively reweighted least squares. Unknowns are departures from the priors.
#include "network_fit.h"

#include <map>
#include <set>

#include "util/numbers.h"

namespace nccl_skew {
namespace {

using Vector = std::vector<double>;
constexpr int kRounds = 40;
constexpr double kEqualLinks = 1500;  // ns

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

class Fit {
 public:
  Fit(std::vector<Gap> edges, const Vector& priors, double least_spread)
      : edges_(std::move(edges)),
        values_(priors.size()),
        edge_weights_(edges_.size()),
        prior_weights_(priors.size()),
        support_(priors.size()),
        trusted_(priors.size()) {
    for (Gap& edge : edges_) edge.difference -= priors[edge.to] - priors[edge.from];
    estimate_latencies();
    trust_agreeing_clocks();
    // How well the clocks agree, by the better edges: about a microsecond under PTP, hundreds under NTP.
    std::vector<std::pair<double, double>> misfits;
    for (const Gap& edge : edges_) misfits.emplace_back(edge.sigma, std::abs(residual(edge)));
    const double good = 2 * quantile(misfits, 0.25).first;
    Vector sizes;
    for (const auto& [sigma, size] : misfits) {
      if (sigma <= good) sizes.push_back(size);
    }
    spread_ = std::max(least_spread, 1.5 * median(sizes));
    for (const Gap& edge : edges_) {
      for (const Index node : {edge.from, edge.to}) support_[node] += 1 / (edge.sigma * edge.sigma);
    }
  }

  Vector run() {
    // Slow edges are discounted gradually, so that a poor start does not lock in a poor choice of them.
    for (int round = 0; round < kRounds; ++round) {
      reweigh(3 * spread_ * std::pow(0.6, round));
      const Vector before = values_;
      solve();
      estimate_latencies();
      double moved = 0;
      for (std::size_t i = 0; i < before.size(); ++i) moved = std::max(moved, std::abs(values_[i] - before[i]));
      if (round > 2 && moved < 1e-5 * spread_ && 3 * spread_ * std::pow(0.6, round) < finest_) break;
    }
    return values_;
  }

 private:
  double slack(const Gap& edge) const { return values_[edge.to] - values_[edge.from] - edge.difference; }
  double latency(const Gap& edge) const { return edge.latency_class < 0 ? 0 : latencies_[edge.latency_class]; }
  double residual(const Gap& edge) const { return slack(edge) - latency(edge); }

  void estimate_latencies() {
    std::map<int, Vector> slacks;
    for (const Gap& edge : edges_) {
      if (edge.latency_class >= 0) slacks[edge.latency_class].push_back(slack(edge));
    }
    for (auto& [type, values] : slacks) {
      // With two edges, a round trip, only their mean is known.
      const double middle = values.size() == 2 ? (values[0] + values[1]) / 2 : quantile(values, 0.5);
      latencies_.resize(std::max<std::size_t>(latencies_.size(), type + 1));
      latencies_[type] = std::max(middle, 0.0);
    }
  }

  // A wrong clock makes some link seem too fast, which puts both its ends in doubt. If half of all links take exactly
  // equal times while others are slow, then the other clocks are right as they stand, and no fit should spread the slow
  // links' time among them.
  void trust_agreeing_clocks() {
    std::set<std::pair<Index, Index>> links;
    std::vector<bool> doubted(values_.size());
    for (const Gap& edge : edges_) {
      if (edge.latency_class < 0) continue;
      links.emplace(edge.from, edge.to);
      if (slack(edge) <= 0) doubted[edge.from] = doubted[edge.to] = true;
    }
    std::vector<Gap> witnesses = edges_;
    std::erase_if(witnesses, [&](const Gap& e) { return e.latency_class < 0 || doubted[e.from] || doubted[e.to]; });
    std::map<int, double> fastest;
    for (const Gap& edge : witnesses) {
      double& least = fastest.try_emplace(edge.latency_class, kInfinity).first->second;
      least = std::min(least, slack(edge));
    }
    std::set<std::pair<Index, Index>> sound;
    bool slow = false;
    for (const Gap& edge : witnesses) {
      const double longer = slack(edge) - fastest[edge.latency_class];
      if (longer <= std::max(kEqualLinks, edge.sigma / 8)) sound.emplace(edge.from, edge.to);
      slow = slow || longer > std::max(4 * kEqualLinks, 2 * edge.sigma);
    }
    if (!slow || sound.size() < 2 || 2 * sound.size() < links.size()) return;
    for (const Gap& edge : witnesses) trusted_[edge.from] = trusted_[edge.to] = true;
  }

  void reweigh(double slow_scale) {
    const auto cauchy = [](double ratio) { return 1 / (1 + ratio * ratio); };
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      const Gap& edge = edges_[i];
      const double misfit = residual(edge);
      const double knee = std::max(2 * edge.sigma, slow_scale);
      const bool slow = edge.latency_class >= 0 && misfit > 0;
      edge_weights_[i] =
          (slow ? cauchy(misfit / knee) : knee / std::max(std::abs(misfit), knee)) / (edge.sigma * edge.sigma);
      finest_ = std::min(finest_, edge.sigma);
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const double weight = support_[i] > 0 ? std::min(1 / (spread_ * spread_), support_[i] / 30) : 1;
      prior_weights_[i] =
          trusted_[i] ? 1e3 * support_[i] : weight * std::max(cauchy(values_[i] / (3 * spread_)), 1e-12);
    }
  }

  Vector apply(const Vector& x) const {
    Vector result(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) result[i] = prior_weights_[i] * x[i];
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      const double pull = edge_weights_[i] * (x[edges_[i].to] - x[edges_[i].from]);
      result[edges_[i].to] += pull;
      result[edges_[i].from] -= pull;
    }
    return result;
  }

  // Preconditioned conjugate gradients, from the current values.
  void solve() {
    const std::size_t size = values_.size();
    Vector diagonal = prior_weights_;
    Vector rest(size);
    for (std::size_t i = 0; i < size; ++i) rest[i] = -prior_weights_[i] * values_[i];
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      const double pull = edge_weights_[i] * residual(edges_[i]);
      rest[edges_[i].to] -= pull;
      rest[edges_[i].from] += pull;
      diagonal[edges_[i].to] += edge_weights_[i];
      diagonal[edges_[i].from] += edge_weights_[i];
    }
    Vector direction(size);
    Vector scaled(size);
    double previous = 0;
    double first = 0;
    // Later rounds go on from here, so a large graph need not be solved as finely in each.
    const double enough = size > 128 ? 1e-5 : 1e-16;
    for (std::size_t step = 0; step < std::min<std::size_t>(2 * size, 400); ++step) {
      for (std::size_t i = 0; i < size; ++i) scaled[i] = rest[i] / diagonal[i];
      const double energy = dot(rest, scaled);
      if (step == 0) first = energy;
      if (!(energy > enough * first)) return;
      for (std::size_t i = 0; i < size; ++i)
        direction[i] = scaled[i] + (step == 0 ? 0 : energy / previous) * direction[i];
      const Vector applied = apply(direction);
      const double length = energy / dot(direction, applied);
      if (!std::isfinite(length)) return;
      for (std::size_t i = 0; i < size; ++i) {
        values_[i] += length * direction[i];
        rest[i] -= length * applied[i];
      }
      previous = energy;
    }
  }

  std::vector<Gap> edges_;
  Vector values_;
  Vector edge_weights_;
  Vector prior_weights_;
  Vector support_;
  std::vector<bool> trusted_;
  Vector latencies_;  // by class
  double spread_ = 0;
  double finest_ = kInfinity;
};

}  // namespace

std::vector<double> fit_network(const std::vector<Gap>& edges, const std::vector<double>& priors, double least_spread) {
  if (edges.empty()) return priors;
  Vector values = Fit(edges, priors, least_spread).run();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += priors[i];
  return values;
}

}  // namespace nccl_skew
