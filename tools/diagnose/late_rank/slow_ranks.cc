#include "slow_ranks.h"

#include <map>
#include <numbers>

#include "model/report/thresholds.h"

namespace nccl_skew {
namespace {

// By the clock, since a piece of work that was hidden or lost is not counted. A checkpoint may take one's turn.
bool comes_regularly(const std::vector<Occurrence>& occurrences) {
  std::vector<double> gaps;
  for (std::size_t i = 1; i < occurrences.size(); ++i)
    gaps.push_back(as_real(occurrences[i].time - occurrences[i - 1].time));
  const double period = median(gaps);
  const auto fitting = std::ranges::count_if(gaps, [&](double gap) {
    return gap > threshold::kShortestGap * period &&
           (gap < threshold::kLongestGap * period ||
            std::abs(gap / period - threshold::kDoubleGap) < threshold::kDoubleGapSlack);
  });
  return gaps.size() >= threshold::kFewestGaps && 5 * fitting >= 4 * std::ssize(gaps);
}

// By the count of pieces. A short batch hides some of a host's stalls, and a long one may pass for another.
bool host_stalls_at_intervals(std::vector<Occurrence> occurrences) {
  std::erase_if(occurrences, [](const Occurrence& occurrence) { return occurrence.origin != Origin::kHost; });
  std::vector<std::uint64_t> gaps;
  for (std::size_t i = 1; i < occurrences.size(); ++i)
    gaps.push_back(occurrences[i].ordinal - occurrences[i - 1].ordinal);
  if (gaps.size() < threshold::kFewestGaps) return false;
  const std::uint64_t period = quantile(gaps, 0.3);
  return period > 1 &&
         5 * std::ranges::count_if(gaps, [&](std::uint64_t gap) { return gap % period == 0; }) >= 4 * std::ssize(gaps);
}

// Rank 0 logs and writes checkpoints: its host holds it up at regular steps, or briefly in every one. If that is what
// its largest excesses look like, this is the size from which they are.
std::optional<Nanos> chores_from(const Suspect& suspect, const Histogram& steps, const Report& report) {
  const Nanos size = std::max(suspect.excess.sizes().max() / 3, suspect.outlier.threshold);
  const std::vector<Occurrence> occurrences = suspect.excess.occurrences_from(size);
  const auto from = [&](Origin origin) {
    return 2 * std::ranges::count(occurrences, origin, &Occurrence::origin) > std::ssize(occurrences);
  };
  if (occurrences.empty() || from(Origin::kGpu)) return std::nullopt;
  const Histogram& sizes = suspect.excess.sizes();
  const int bucket = Histogram::bucket_of(size);
  const bool most_steps = 5 * steps.count_from(bucket) > 2 * steps.count() && steps.count_from(bucket) > 2;
  const Pattern pattern = most_steps ? Pattern::kSteady : suspect.excess.timing_from(size).pattern;
  const bool brief = as_real(sizes.median_from(bucket)) * as_real(sizes.count_from(bucket)) <
                     threshold::kDearestLogging * as_real(report.covered()) * report.stamped_share();
  // Bursts meet too few in a row to show that they are regular.
  const bool chores =
      pattern == Pattern::kPeriodic || pattern == Pattern::kOneOff ||
      (pattern == Pattern::kIntermittent &&
       (comes_regularly(occurrences) || host_stalls_at_intervals(suspect.excess.occurrences_from(size / 4)) ||
        (report.between_bursts > 0 && from(Origin::kHost)))) ||
      (pattern == Pattern::kSteady && brief && from(Origin::kHost));
  return only_if(chores, size);
}

// How many standard errors a normal variable exceeds with this chance, or a little more.
double sigmas_for(double chance) {
  return std::sqrt(-2 * std::log(chance) - std::log(-4 * std::numbers::pi * std::log(chance)));
}

// Ranks whose work is longer on average, where uneven batches hide that in any one step. Each has the share of its
// steps in which it was.
std::map<Index, double> find_steadily_slow(const Job& job, const Roles& roles, const std::vector<Speed>& speeds,
                                           Speed::Against against) {
  std::map<Index, std::vector<std::pair<Index, Speed::Moments>>> by_role;
  for (Index rank = 0; rank < job.ranks.size(); ++rank) {
    if (const Speed::Moments moments = speeds[rank].moments(against); moments.steps >= threshold::kFewestSteps)
      by_role[roles.of(rank)].emplace_back(rank, moments);
  }
  std::map<Index, double> slow;
  for (const auto& [role, ranks] : by_role) {
    std::vector<double> means;
    std::vector<double> variances;
    for (const auto& [rank, moments] : ranks) {
      means.push_back(moments.mean());
      variances.push_back(moments.variance());
    }
    // Many may come out below zero: a group's quicker members, and ranks whose lateness a slow link can explain.
    const double centre = std::max(median(means), 0.0);
    const double variance = median(variances);
    const double twins = as_real(ranks.size());
    const auto stands_out = [&](const Speed::Moments& moments, double stretches) {
      // The centre is an estimate too, and few steps tell their variance badly.
      const double steps = as_real(moments.steps);
      const double error =
          std::sqrt(std::max(moments.variance(), variance) / steps * (1 + 2 / twins) * (1 + 4 / steps));
      // Only the slowest of the healthy GPUs are near enough to the limit to cross it by chance.
      const double near = std::clamp(error / (6 * threshold::kSurelyOrdinary), threshold::kNearTheLimit, 1.0);
      const double tests = stretches * std::max(near * as_real(job.ranks.size()), 1.0);
      const double excess = moments.mean() - centre;
      return excess > threshold::kOrdinarySpread &&
             excess - threshold::kSurelyOrdinary > sigmas_for(threshold::kFalseAlarmChance / 2 / tests) * error;
    };
    for (const auto& [rank, moments] : ranks) {
      const Speed::Moments recent = speeds[rank].recent(against);
      if (stands_out(moments, 1)) {
        slow[rank] = 1;
      } else if (recent.steps >= threshold::kFewestSteps && stands_out(recent, as_real(moments.steps))) {
        slow[rank] = as_real(recent.steps) / as_real(moments.steps);
      }
    }
  }
  return slow;
}

// A tensor group shares its batches, so its ranks are not the independent samples that a test of rates needs. What
// such batches can explain is judged by its mean alone.
bool swings_with_batches(const Suspect& suspect, const Speed& speed, double swing) {
  const Speed::Moments in_group = speed.moments(Speed::kGroup);
  return in_group.steps >= threshold::kFewestSteps &&
         threshold::kSharedSwing * in_group.variance() <= speed.moments(Speed::kRole).variance() &&
         as_real(suspect.outlier.size) < threshold::kSwingSigmas * swing * as_real(suspect.excess.usual());
}

// The standard deviation of a typical rank's steps.
double usual_swing(const std::vector<Speed>& speeds) {
  return std::sqrt(median(to_vector(speeds, [](const Speed& one) { return one.moments(Speed::kRole).variance(); })));
}

// It is described by the site at which it loses the most.
std::optional<Suspect> steady_suspect(std::span<const Account* const> accounts, double share) {
  const auto size_of = [&](const Account* account) { return account->excess.sizes().quantile(1 - share / 2); };
  const auto loss = [&](const Account* account) {
    return as_real(size_of(account)) * as_real(account->excess.sizes().count());
  };
  if (accounts.empty()) return std::nullopt;
  const Account* worst = std::ranges::max(accounts, {}, loss);
  const Nanos size = size_of(worst);
  if (size < threshold::kSlightestDelay) return std::nullopt;
  const auto count = static_cast<std::uint64_t>(share * as_real(worst->excess.sizes().count()));
  return Suspect{{accounts.begin(), accounts.end()}, worst->excess, {0, size / 2, count, size}, true};
}

}  // namespace

SlowRanks find_slow_ranks(const Job& job, const Accounts& accounts, const Roles& roles,
                          const std::vector<Speed>& speeds, const Report& report) {
  constexpr int kMostChores = 3;
  SlowRanks found{accounts.of_type(Account::kWork)};
  const auto is_first = [&](const Account* account) { return job.ranks[account->subject].number == 0; };
  Nanos chores = kMaxTime;
  const Comparison comparison{
      .subject = [](const Account& account) { return account.subject; },
      .peers = [&](const Account& account) { return roles.of(account.subject); },
      .neighbours = [&](const Account& account) { return job.ranks[account.subject].host; },
      .peaks =
          [&](const Account& account) {
            return speeds[account.subject].peaks.sizes().below(is_first(&account) ? chores : kMaxTime);
          },
      .tolerance = threshold::kOrdinarySpread};
  // Its chores are taken out one by one, so that they hide no fault.
  for (int round = 0;; ++round) {
    found.suspects = find_suspects(found.accounts, comparison);
    const auto first =
        std::ranges::find_if(found.suspects, [&](const Suspect& s) { return is_first(s.accounts.front()); });
    const auto size = first != found.suspects.end() && round < kMostChores
                          ? chores_from(*first, comparison.peaks(*first->accounts.front()), report)
                          : std::nullopt;
    if (!size) break;
    chores = std::min(chores, *size);
    for (const Account*& account : found.accounts) {
      if (!is_first(account)) continue;
      Account& trimmed = found.trimmed.emplace_back(*account);
      trimmed.excess = account->excess.below(chores);
      account = &trimmed;
    }
  }

  std::map<Index, double> slow = find_steadily_slow(job, roles, speeds, Speed::kRole);
  slow.merge(find_steadily_slow(job, roles, speeds, Speed::kGroup));
  for (const auto& [rank, share] : slow) found.slow_on_average.insert(rank);
  const double swing = usual_swing(speeds);
  std::erase_if(found.suspects, [&](const Suspect& suspect) {
    const Index rank = suspect.accounts.front()->subject;
    return !slow.contains(rank) && swings_with_batches(suspect, speeds[rank], swing);
  });
  for (const Suspect& suspect : found.suspects) slow.erase(suspect.accounts.front()->subject);
  for (const auto& [rank, share] : slow) {
    const auto own =
        std::ranges::equal_range(found.accounts, rank, {}, [](const Account* account) { return account->subject; });
    if (auto suspect = steady_suspect({own.begin(), own.end()}, share)) found.suspects.push_back(std::move(*suspect));
  }
  return found;
}

}  // namespace nccl_skew
