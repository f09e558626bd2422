#include "align/estimate.h"

#include <span>

#include "align/network_fit.h"

namespace nccl_skew {
namespace {

constexpr double kMaxSlope = 2 * kSteeredClocks.drift;
constexpr double kStampNoise = 500;
// Wrong by more than this, a clock is first brought near, since the fit only refines.
constexpr double kGrossError = 1 * kSecond;

std::vector<double> detrended(std::span<const Point> points, double slope, double middle) {
  std::vector<double> values;
  for (const Point& point : points) values.push_back(point.value - slope * (point.time - middle));
  return values;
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
  return std::clamp(slope, -kMaxSlope, kMaxSlope);
}

struct Level {
  double value;
  double scatter;
};

// Exits scatter about the truth. Messages pile up against it from above.
Level level_of(const Series& series, double slope, double middle) {
  std::vector<double> values = detrended(series.points, slope, middle);
  if (series.type == Series::kExits) return {median(values), 1.5 * median_deviation(values)};
  const double least = *std::min_element(values.begin(), values.end());
  return {least, quantile(values, 0.25 + 1 / as_real(values.size())) - least};
}

// Of many links, one will have a few messages that agree by chance. So those are judged by their whole range.
constexpr std::size_t kEnoughMessages = 12;
double range_of(const Series& series, double slope) {
  const auto [least, most] = std::ranges::minmax(detrended(series.points, slope, 0));
  return most - least;
}

std::vector<double> fit_rates(const std::vector<Series>& all, const std::vector<Line>& priors, double middle,
                              double max_rate) {
  std::vector<Gap> edges;
  for (const Series& series : all) {
    const double span = series.points.back().time - series.points.front().time;
    if (series.points.size() < 6 || span <= 0) continue;
    const bool exits = series.type == Series::kExits;
    const double slope = exits ? resistant_slope(series.points) : line_under(series.points, kMaxSlope).slope;
    const double scatter = level_of(series, slope, middle).scatter / std::sqrt(as_real(series.points.size()));
    // Where ranks leave depends on who came last, which a fault changes for a while.
    edges.push_back(
        {series.from, series.to, -slope, (kStampNoise + 6 * scatter + (exits ? series.transfer / 16 : 0)) / span});
  }
  std::vector<double> rates;
  rates.reserve(priors.size());
  for (const Line& prior : priors) rates.push_back(std::abs(prior.slope) <= max_rate ? prior.slope : 0);
  // A rate from noisy edges can be far worse than the clocks' own, so an edge counts only if it could improve on them.
  constexpr double kClockRateError = 10e-6;
  std::erase_if(edges, [&](const Gap& edge) {
    return std::abs(edge.difference) > max_rate || edge.sigma > max_rate / 4 ||
           (edge.sigma > kClockRateError &&
            std::abs(edge.difference - (rates[edge.to] - rates[edge.from])) < 3 * edge.sigma);
  });
  return fit_network(edges, rates, 0.2e-6);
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

std::vector<HostEstimate> estimate_hosts(const std::vector<Series>& series, const std::vector<Line>& priors,
                                         double middle, double max_rate) {
  const std::vector<double> rates = fit_rates(series, priors, middle, max_rate);
  std::vector<HostEstimate> hosts(priors.size());
  std::vector<Gap> edges;
  // With two hosts nothing shows how ranks usually leave, or what a link's latency should be.
  const bool pair = priors.size() == 2;
  for (const Series& one : series) {
    const Level level = level_of(one, rates[one.from] - rates[one.to], middle);
    const double root_count = std::sqrt(as_real(one.points.size()));
    const bool exits = one.type == Series::kExits;
    const double size_error =
        one.size_class > 0 ? std::exp2(one.size_class / 4.0) / 250 : 0;  // a tenth of its time at 200 Gb/s
    const double sigma =
        kStampNoise + level.scatter / root_count + (exits ? one.transfer / 4 + one.disagreement / 2 : size_error);
    edges.push_back({one.from, one.to, -level.value, sigma, exits ? -1 : one.size_class});

    const double few = one.points.size() < 4 ? one.transfer / 4 : 0;
    const double doubt =
        exits ? level.scatter / 2 + one.disagreement / 2 + few + one.transfer / (pair ? 8 : 100)
              : (one.points.size() < kEnoughMessages ? range_of(one, rates[one.from] - rates[one.to]) : level.scatter) +
                    size_error;
    for (const Index host : {one.from, one.to}) {
      hosts[host].doubt = std::min(hosts[host].doubt, kStampNoise + doubt);
    }
  }

  std::vector<double> starts;
  starts.reserve(priors.size());
  for (const Line& prior : priors) starts.push_back(prior.value);
  bring_near(edges, starts);
  const std::vector<double> offsets = fit_network(edges, starts, 1 * kMicrosecond);
  for (std::size_t host = 0; host < hosts.size(); ++host) hosts[host].correction = {offsets[host], rates[host]};
  return hosts;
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
