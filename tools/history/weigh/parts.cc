#include "parts.h"

namespace nccl_skew::history {

namespace {

double chance_of_so_many(std::span<const Trial> trials) {
  std::vector<double> exactly{1};  // by the number of faults
  for (const Trial& trial : trials) {
    exactly.push_back(0);
    for (std::size_t faults = exactly.size(); faults-- > 0;)
      exactly[faults] = exactly[faults] * (1 - trial.chance) + (faults > 0 ? exactly[faults - 1] * trial.chance : 0);
  }
  return std::accumulate(exactly.begin() + std::ranges::count(trials, true, &Trial::at_fault), exactly.end(), 0.0);
}

// From a fault to a fault.
Conviction try_run(std::span<const Trial> run, std::size_t clean_since, std::size_t parts) {
  const auto faults = static_cast<std::size_t>(std::ranges::count(run, true, &Trial::at_fault));
  const auto is_alike = [&](auto member) {
    return std::ranges::all_of(
        run, [&](const Trial& trial) { return !trial.at_fault || trial.*member == run.front().*member; });
  };
  const bool one_user = !run.front().user.empty() && is_alike(&Trial::user);
  const double chance = chance_of_so_many(run) * as_real(parts);
  if (faults < threshold::kFewestFaultyJobs + (one_user ? 1 : 0) || chance > threshold::kSuspicion ||
      std::pow(1 - as_real(faults) / as_real(run.size() + 1), clean_since) < threshold::kGoneChance)
    return Conviction::kNone;
  if (!one_user || run.front().unmoved_rank < 0 || !is_alike(&Trial::unmoved_rank))
    return chance * as_real(threshold::kRecentJobs) <= threshold::kCoincidence ? Conviction::kSure
                                                                               : Conviction::kUnsure;
  const bool others_clean =
      std::ranges::any_of(run, [&](const Trial& trial) { return trial.user != run.front().user; });
  return others_clean ? Conviction::kNone : Conviction::kUnsure;
}

}  // namespace

Conviction try_part(std::span<const Trial> trials, std::size_t parts, bool on_probation) {
  const auto relapsed = [](const Trial& trial) { return trial.at_fault && trial.chance < threshold::kRelapseChance; };
  if (on_probation && std::ranges::any_of(trials, relapsed)) return Conviction::kSure;
  trials = trials.last(std::min(trials.size(), threshold::kRecentJobs));
  std::size_t clean_since = 0;
  for (; !trials.empty() && !trials.back().at_fault; ++clean_since) trials = trials.first(trials.size() - 1);
  Conviction conviction = Conviction::kNone;
  for (; !trials.empty(); trials = trials.subspan(1)) {
    if (trials.front().at_fault) conviction = std::max(conviction, try_run(trials, clean_since, parts));
  }
  return conviction;
}

std::optional<std::pair<double, double>> find_worsening(std::span<const double> slowness) {
  for (std::size_t size = std::min(slowness.size(), threshold::kMostForTrend); size >= threshold::kFewestForTrend;
       --size) {
    const std::span<const double> last = slowness.last(size);
    double rising = 0;
    for (std::size_t i = 0; i < size; ++i)
      rising += as_real(std::ranges::count_if(last.first(i), [&](double earlier) { return earlier < last[i]; }));
    // One odd job at either end is no trend.
    const double before = std::min(last[0], last[1]);
    const bool worse = std::min(last[size - 2], last[size - 1]) - std::max(last[0], 0.0) >= threshold::kWorseBy / 2 &&
                       last[size - 1] - std::max(before, 0.0) >= threshold::kWorseBy;
    if (worse && rising >= threshold::kRisingPairs * as_real(size * (size - 1)) / 2)
      return std::pair(before, last.back());
  }
  return std::nullopt;
}

}  // namespace nccl_skew::history
