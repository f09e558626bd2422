#include "outliers.h"

#include <map>

#include "text/format.h"

namespace nccl_skew {
namespace {

// One account, or several with their sizes merged.
struct Candidate {
  std::span<const Account* const> accounts;
  std::optional<Histogram> peaks;
  Histogram merged;

  const Histogram& sizes() const { return accounts.size() == 1 ? accounts.front()->excess.sizes() : merged; }
};
using Pools = std::map<std::uint64_t, std::vector<Candidate>>;

bool within_tolerance(const Suspect& suspect, double tolerance) {
  const auto usual = to_vector(suspect.excess.occurrences_from(suspect.outlier.threshold), &Occurrence::usual);
  return as_real(suspect.outlier.size - threshold::kSmallestExcess) < tolerance * as_real(median(usual));
}

// Of two replicas, the one that holds the median shows no unevenness, and the other shows it to both sides.
bool falls_short_as_often(const Suspect& suspect) {
  const Histogram& sizes = suspect.excess.sizes();
  const std::uint64_t shorter = sizes.count() - sizes.count_from(Histogram::bucket_of(-suspect.outlier.threshold));
  return threshold::kTimesAsOften * as_real(shorter) > as_real(suspect.outlier.count);
}

// Those of the candidates that stand out in their pool.
std::vector<Suspect> examine(const Pools& pools, const Comparison& comparison, bool allow_gross) {
  std::size_t tests = 0;
  for (const auto& [key, pool] : pools) tests += pool.size();
  std::vector<Suspect> found;
  for (const auto& [key, pool] : pools) {
    std::vector<const Histogram*> members;
    std::vector<Contender> contenders;
    std::vector<std::uint32_t> neighbours;
    for (const Candidate& candidate : pool) {
      members.push_back(&candidate.sizes());
      Nanos usual = 0;
      for (const Account* account : candidate.accounts) usual = std::max(usual, account->excess.usual());
      contenders.push_back({members.back(), candidate.peaks ? &*candidate.peaks : members.back(),
                            to_nanos(comparison.tolerance * as_real(usual))});
      if (allow_gross) neighbours.push_back(comparison.neighbours(*candidate.accounts.front()));
    }
    std::vector<Outlier> outliers =
        find_recurring(contenders, threshold::kFalseAlarmChance / 2 / as_real(tests), comparison.headroom);
    if (allow_gross) {
      const std::vector<Outlier> gross = find_gross(members, neighbours);
      append(outliers, gross);
    }
    for (const Outlier& outlier : outliers) {
      const auto accounts = pool[outlier.member].accounts;
      Suspect& suspect = found.emplace_back(Suspect{{accounts.begin(), accounts.end()}, {}, outlier});
      for (const Account* account : accounts) suspect.excess.merge(account->excess);
      if (within_tolerance(suspect, comparison.tolerance) || falls_short_as_often(suspect)) found.pop_back();
    }
  }
  return found;
}

double weight_of(const Suspect& suspect) { return as_real(suspect.outlier.count) * as_real(suspect.outlier.size); }

}  // namespace

std::vector<Suspect> find_suspects(std::vector<const Account*> all, const Comparison& comparison) {
  std::erase_if(all, [](const Account* account) { return account->excess.sizes().count() == 0; });
  Pools by_site;
  for (const Account* const& account : all)
    by_site[hash_of(comparison.peers(*account), account->site)].push_back({{&account, 1}, account->excess.peaks()});
  std::map<std::uint64_t, Suspect> found;
  for (Suspect& suspect : examine(by_site, comparison, false)) {
    const auto [at, fresh] = found.emplace(comparison.subject(*suspect.accounts.front()), suspect);
    if (fresh) continue;
    // The costliest site gives the size and the pattern. The others add their wait.
    if (weight_of(suspect) > weight_of(at->second)) std::swap(suspect, at->second);
    append(at->second.accounts, suspect.accounts);
    at->second.last_elsewhere = std::max(
        {suspect.last_elsewhere, at->second.last_elsewhere, suspect.excess.timing_from(suspect.outlier.threshold).end});
  }

  // A fault may be spread too thinly to show at any one site. Subjects are comparable if they have the same sites.
  Pools by_subject;
  const auto subject_of = [&](const Account* account) { return comparison.subject(*account); };
  for_each_run(all, subject_of, [&](auto own) {
    Candidate whole{own};
    if (comparison.peaks) whole.peaks = comparison.peaks(*own.front());
    std::uint64_t sites = 0;
    for (const Account* account : whole.accounts) {
      sites ^= account->site;
      if (whole.accounts.size() > 1) whole.merged.merge(account->excess.sizes());
    }
    by_subject[hash_of(comparison.peers(*own.front()), comparison.neighbours ? 0 : sites)].push_back(std::move(whole));
  });
  for (Suspect& suspect : examine(by_subject, comparison, bool(comparison.neighbours))) {
    const auto [at, fresh] = found.emplace(comparison.subject(*suspect.accounts.front()), suspect);
    if (fresh) continue;
    if (suspect.outlier.size > threshold::kGrossFactor * at->second.outlier.size &&
        weight_of(suspect) > weight_of(at->second))
      at->second = suspect;
    at->second.accounts = suspect.accounts;
  }

  return values_of(std::move(found));
}

Finding summarise(Cause cause, const std::vector<const Suspect*>& suspects) {
  Finding finding{.cause = cause, .begin = kMaxTime, .end = kMinTime};
  std::vector<Nanos> sizes;
  std::map<Origin, int> origins;
  int certainty = 0;
  double chain_weight = 0;
  Total stamped_wait = 0;
  for (const Suspect* suspect : suspects) {
    const Timing timing = suspect->excess.timing_from(suspect->outlier.threshold);
    finding.begin = std::min(finding.begin, timing.begin);
    finding.end = std::max({finding.end, timing.end, suspect->last_elsewhere});
    if (suspect->outlier.count > finding.occurrences) {
      finding.occurrences = suspect->outlier.count;
      finding.pattern = suspect->steady ? Pattern::kSteady : timing.pattern;
      finding.period = suspect->steady ? 0 : timing.period;
    }
    sizes.push_back(suspect->outlier.size);
    for (const Occurrence& occurrence : suspect->excess.occurrences_from(suspect->outlier.threshold)) {
      ++origins[occurrence.origin];
      certainty += occurrence.certain ? 1 : -1;
    }
    for (const Account* account : suspect->accounts) {
      // Its costliest site may have gone out of use, as more was learned of the step.
      if (const Timing own = account->excess.timing_from(suspect->outlier.threshold); own.pattern == Pattern::kSteady)
        finding.end = std::max(finding.end, own.end);
      finding.wait += account->shown_wait;
      finding.whole_wait += account->wait;
      stamped_wait += account->stamped_wait;
      finding.delay += account->delay;
      if (account->chain_weight > chain_weight) finding.chain = account->chain;
      chain_weight = std::max(chain_weight, account->chain_weight);
    }
  }
  finding.size = median(sizes);
  if (stamped_wait > 0) finding.weight = as_real(finding.whole_wait) / as_real(stamped_wait);
  finding.proven = certainty > 0;
  for (int most = 0; const auto& [origin, count] : origins) {
    if (count > most) finding.origin = origin;
    most = std::max(most, count);
  }
  return finding;
}

std::string describe_size(const Finding& finding) {
  const std::string size = format_duration(finding.size);
  // A pattern is broken at every gap between bursts.
  if (finding.is_sampled() && finding.pattern != Pattern::kSteady)
    return fmt::format("{} on about {:.0f} occasions, of which {} stamped", size,
                       as_real(finding.occurrences) * finding.weight,
                       finding.occurrences == 1 ? "1 was" : fmt::format("{} were", finding.occurrences));
  switch (finding.pattern) {
    case Pattern::kSteady:
      return size + " each time";
    case Pattern::kPeriodic:
      return fmt::format("{} once in every {} times", size, finding.period);
    case Pattern::kOneOff:
      return size + (finding.occurrences <= 1 ? " once" : " twice");
    default:
      return fmt::format("{} on {} occasions", size, finding.occurrences);
  }
}

}  // namespace nccl_skew
