#include "statistics.h"

#include <map>

#include "graph/accounts/accounts.h"
#include "model/report/thresholds.h"

namespace nccl_skew {
namespace {

constexpr int kOctave = Histogram::kPerOctave;
constexpr int kThresholdStride = kOctave / 4;

double log_factorial(double n) {
  int sign = 0;
  return lgamma_r(n + 1, &sign);
}

double log_choose(double n, double k) { return log_factorial(n) - log_factorial(k) - log_factorial(n - k); }

// Fisher's exact test: the log of the chance that `hits` or more of all the hits fall among a member's `tries`.
double log_chance(double hits, double tries, double other_hits, double other_tries) {
  const double all_hits = hits + other_hits;
  const double first =
      log_choose(tries, hits) + log_choose(other_tries, other_hits) - log_choose(tries + other_tries, all_hits);
  // Later terms fall at least as fast as the second does.
  const double ratio = (tries - hits) * other_hits / ((hits + 1) * (other_tries - other_hits + 1));
  return ratio < 1 ? first - std::log1p(-ratio) : 0;
}

// How often the sound members exceed a threshold. Faulty ones, up to half of them, are capped at a plausible count.
struct Baseline {
  double rate_cap = 0;
  double hits = 0;
  double tries = 0;

  double capped(double own_hits, double own_tries) const {
    const double expected = rate_cap * own_tries;
    return std::min(own_hits, std::floor(expected + 2 * std::sqrt(expected) + 2));
  }
};

Baseline baseline_at(const std::vector<const Histogram*>& members, int bucket) {
  std::vector<double> rates;
  rates.reserve(members.size());
  std::vector<std::pair<double, double>> counts;  // hits and tries
  counts.reserve(members.size());
  for (const Histogram* member : members) {
    const auto [hits, tries] = counts.emplace_back(as_real(member->count_from(bucket)), as_real(member->count()));
    rates.push_back(hits / std::max(tries, 1.0));
  }
  Baseline baseline{threshold::kSoundRate * quantile(rates, 0.5)};
  for (const auto& [hits, tries] : counts) {
    baseline.hits += baseline.capped(hits, tries);
    baseline.tries += tries;
  }
  return baseline;
}

std::vector<Nanos> quantiles(const std::vector<const Histogram*>& members, double share) {
  return to_vector(members, [&](const Histogram* member) { return member->quantile(share); });
}

// The least that a finding can be. Healthy devices differ a little and always the same way: the faster half shows by
// how much.
Nanos smallest_notable(const std::vector<const Histogram*>& members, double headroom) {
  std::vector<Nanos> typical = quantiles(members, 0.5);
  const Nanos difference = members.size() < 4 ? 0 : quantile(typical, 0.5) - quantile(typical, 0.16);
  return std::max({to_nanos(threshold::kHealthySpreads * as_real(difference)),
                   to_nanos(headroom * as_real(median(quantiles(members, 0.9)))), threshold::kSmallestFinding});
}

// The best threshold may cut through a fault's own spread, or take in noise. Its size is read from its middle.
Outlier describe(std::size_t member, const Histogram& sizes, int bucket) {
  const Nanos size = sizes.median_from(bucket);
  const int from = std::max(bucket, Histogram::bucket_of(size / 2));
  return {member, Histogram::lower_edge(from), sizes.count_from(from), sizes.median_from(from)};
}

}  // namespace

std::vector<Outlier> find_recurring(const std::vector<Contender>& contenders, double chance, double headroom) {
  constexpr double kThresholdsTried = 4;  // in effect; neighbouring ones see nearly the same counts
  std::vector<Outlier> outliers;
  if (contenders.size() < 2) return outliers;
  std::vector<const Histogram*> sizes;
  std::vector<const Histogram*> members;
  for (const Contender& contender : contenders) {
    sizes.push_back(contender.sizes);
    members.push_back(contender.trials);
  }
  const Nanos notable = smallest_notable(sizes, headroom);
  std::map<int, Baseline> baselines;
  for (std::size_t i = 0; i < members.size(); ++i) {
    const Histogram& own = *members[i];
    const double tries = as_real(own.count());
    double best = std::log(chance / kThresholdsTried);
    // Being always a little slower is no fault, but it lifts ordinary noise over every threshold more often.
    const Nanos lean =
        std::clamp<Nanos>(sizes[i]->quantile(0.5), 0, threshold::kSmallestExcess + contenders[i].tolerance);
    std::optional<int> best_bucket;
    // An outlier's size is one of its own values.
    if (own.max() < notable) continue;
    for (int bucket = Histogram::bucket_of(threshold::kSmallestExcess);
         as_real(own.count_from(bucket)) >= threshold::kFewestRecurrences; bucket += kThresholdStride) {
      if (!baselines.contains(bucket)) baselines[bucket] = baseline_at(members, bucket);
      const Baseline& baseline = baselines[bucket];
      // In wide noise its median tells badly how much that is.
      const Nanos edge = Histogram::lower_edge(bucket);
      const Nanos tolerance = contenders[i].tolerance;
      const double hits =
          as_real(own.count_from(Histogram::bucket_of(edge + std::max(lean, edge > tolerance ? tolerance : 0))));
      const double other_hits = baseline.hits - baseline.capped(as_real(own.count_from(bucket)), tries);
      const double other_tries = baseline.tries - tries;
      if (other_tries == 0 || hits / tries < threshold::kTimesAsOften * other_hits / other_tries) continue;
      const double found = log_chance(hits, tries, other_hits, other_tries);
      if (found > best) continue;
      best = found;
      best_bucket = bucket;
    }
    if (!best_bucket) continue;
    const Outlier outlier = describe(
        i, *sizes[i],
        Histogram::bucket_of(Histogram::lower_edge(*best_bucket) + (lean > threshold::kSmallestExcess ? lean : 0)));
    if (outlier.size >= notable) outliers.push_back(outlier);
  }
  return outliers;
}

std::vector<Outlier> find_gross(const std::vector<const Histogram*>& members,
                                const std::vector<std::uint32_t>& groups) {
  std::vector<Outlier> outliers;
  if (members.size() < 2) return outliers;
  std::vector<Nanos> maxima = to_vector(members, &Histogram::max);
  const Nanos ordinary = median(maxima);
  // The longer the run, the further a heavy tail reaches by chance. This one falls as the square of the size.
  double samples = 0;
  for (const Histogram* member : members) samples += as_real(member->count());
  const double body = as_real(median(quantiles(members, 0.9)));
  const auto is_chance = [&](const Histogram& own) {
    const auto expected_beyond = [&](Nanos size) { return 0.1 * samples * std::pow(body / as_real(size), 2); };
    if (expected_beyond(own.max()) <= threshold::kFalseAlarmChance) return false;
    // Several that each dwarf the others' worst are far less likely to fall to one member than one is.
    const Nanos least = std::max({own.max() / 4, threshold::kGrossFactor * ordinary, threshold::kSmallestGross});
    const double count = as_real(own.count_from(Histogram::bucket_of(least) + 1));
    return count < threshold::kFewestRecurrences ||
           std::log(as_real(members.size())) +
                   count * std::log(expected_beyond(least) * as_real(own.count()) / samples) - log_factorial(count) >
               std::log(threshold::kFalseAlarmChance);
  };
  std::vector<std::size_t> descending(members.size());
  std::iota(descending.begin(), descending.end(), 0);
  std::ranges::sort(descending, std::greater(), [&](std::size_t i) { return maxima[i]; });
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (maxima[i] < threshold::kSmallestGross || maxima[i] / threshold::kGrossFactor < ordinary ||
        is_chance(*members[i]))
      continue;
    // Two separate stalls are two findings. More are lateness that moves about.
    std::vector<std::uint32_t> rivals;
    for (const std::size_t other : descending) {
      if (rivals.size() == 2 || maxima[other] <= maxima[i] / threshold::kGrossFactor) break;
      const bool known = groups[other] == groups[i] || contains(rivals, groups[other]);
      if (!known) rivals.push_back(groups[other]);
    }
    if (rivals.size() < 2) outliers.push_back(describe(i, *members[i], Histogram::bucket_of(maxima[i] / 4)));
  }
  return outliers;
}

// If the tail fell off as slowly as the square of the size, as much would lie in the half octave below a threshold
// as anywhere above it. So with noise alone, each excess in that range is at most as likely above as below.
std::optional<Outlier> find_second_mode(const Histogram& pooled, double chance) {
  std::vector<std::pair<Nanos, std::uint64_t>> magnitudes;
  std::uint64_t nonzero = 0;
  for (const Histogram::Bucket& bucket : pooled.buckets()) {
    if (bucket.index == 0) continue;
    magnitudes.emplace_back(std::abs(bucket.mean()), std::uint64_t{bucket.count});
    nonzero += bucket.count;
  }
  std::ranges::sort(magnitudes);
  Nanos body = 0;
  for (std::uint64_t seen = 0; const auto& [size, count] : magnitudes) {
    if (seen <= nonzero / 3) body = size;
    seen += count;
  }

  std::optional<int> best_bucket;
  double best = std::log(chance);
  const int first = Histogram::bucket_of(std::max(threshold::kModeOverBody * body, threshold::kSmallestMode));
  for (int bucket = first; pooled.count_from(bucket) > 0; bucket += kThresholdStride) {
    const double above = as_real(pooled.count_from(bucket) - pooled.count_from(bucket + 2 * kOctave));
    const double valley = as_real(pooled.count_from(bucket - kOctave / 2) - pooled.count_from(bucket));
    if (above < threshold::kModeOverValley * valley || above == 0) continue;
    const double found = log_choose(above + valley, valley) - (above + valley) * std::log(2.0) + std::log(1.5);
    if (found > best) continue;
    best = found;
    best_bucket = bucket;
  }
  return best_bucket ? std::optional(describe(0, pooled, *best_bucket)) : std::nullopt;
}

}  // namespace nccl_skew
