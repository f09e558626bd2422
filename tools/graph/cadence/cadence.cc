#include "cadence.h"

#include <unordered_map>

#include "util/lists.h"

namespace nccl_skew {
namespace {

constexpr std::size_t kFewestRepeats = 3;
constexpr Nanos kLongestStep = 60 * kSecond;  // what comes more seldom is an evaluation or a checkpoint

// Where one signature occurs: among all beats, and among those that have a say.
struct Sightings {
  std::vector<std::size_t> beats;
  std::vector<std::size_t> places;
};

struct Candidate {
  Cadence cadence;
  Nanos duration = 0;
  std::size_t first_end = 0;
};

// The share of distances from one sighting to the `every`th next that are not the usual one.
double irregularity(std::span<const std::size_t> places, std::size_t every) {
  std::vector<std::size_t> distances;
  for (std::size_t i = every; i < places.size(); ++i) distances.push_back(places[i] - places[i - every]);
  const std::size_t usual = quantile(distances, 0.5);
  return 1 - as_real(std::ranges::count(distances, usual)) / as_real(distances.size());
}

std::optional<Candidate> fit(std::span<const Beat> beats, const Sightings& seen) {
  constexpr std::size_t kMostPerStep = 512;
  constexpr std::size_t kMostTried = 2048;
  const auto places = at_most(seen.places, kMostTried);
  const auto usual = [&](std::size_t every, auto measure) {
    std::vector<decltype(measure(0))> differences;
    for (std::size_t i = every; i < places.size(); i += every)
      differences.push_back(measure(seen.beats[i]) - measure(seen.beats[i - every]));
    return median(differences);
  };
  const auto time = [&](std::size_t i) { return beats[i].time; };
  std::size_t best = 0;
  double least = 0.25;
  for (std::size_t every = 1; every <= std::min(kMostPerStep, places.size() / kFewestRepeats) && least > 0; ++every) {
    // A longer period has to explain the shorter one's breaks, so there must be about one in each.
    if (best != 0 && least * as_real(every) < 0.7) continue;
    const double share = irregularity(places, every);
    if (share >= least * (best == 0 ? 1 : 0.5)) continue;
    if (best != 0 && usual(every, time) > kLongestStep) break;
    best = every;
    least = share;
  }
  if (best == 0) return std::nullopt;
  return Candidate{{beats[seen.beats.front()].signature, best,
                    std::max<std::uint64_t>(usual(best, [&](std::size_t i) { return beats[i].sequence; }), 1),
                    usual(best, [](std::size_t i) { return i; })},
                   usual(best, time),
                   seen.beats[best - 1]};
}

// Of operations that are all alike, the fewest that stand out by the pause before them, and come regularly.
void refine_by_pauses(std::span<const Beat> beats, const Sightings& seen, Cadence& cadence) {
  constexpr std::size_t kMostTried = 1 << 14;
  constexpr double kStandsOut = 1.6;
  std::vector<std::pair<Nanos, std::size_t>> pauses;  // and the place among `seen`
  for (std::size_t i = 1; i < std::min(seen.beats.size(), kMostTried); ++i) {
    Nanos pause = 0;
    for (std::size_t beat = seen.beats[i - 1] + 1; beat <= seen.beats[i]; ++beat)
      pause += std::max<Nanos>(beats[beat].pause, 0);
    pauses.emplace_back(pause, i);
  }
  std::ranges::sort(pauses, std::greater());
  for (std::size_t count = kFewestRepeats - 1; 2 * count <= pauses.size(); ++count) {
    const Nanos pause = pauses[count - 1].first;
    if (as_real(pause) <= kStandsOut * as_real(pauses[count].first + kMicrosecond)) continue;
    std::vector<std::size_t> starts;
    for (std::size_t i = 0; i < count; ++i) starts.push_back(pauses[i].second);
    std::ranges::sort(starts);
    const auto usual = [&](auto measure) {
      std::vector<decltype(measure(0))> differences;
      for (std::size_t i = 1; i < count; ++i) differences.push_back(measure(starts[i]) - measure(starts[i - 1]));
      return median(differences);
    };
    const std::size_t every = usual([](std::size_t i) { return i; });
    const Nanos duration = usual([&](std::size_t i) { return beats[seen.beats[i]].time; });
    // A forward pass is a fifth to three fifths of a step, and the pause between two tokens is brief.
    const double share = as_real(pause) / as_real(duration);
    const bool checkpoint = duration > kLongestStep || (share > 0.8 && every >= 4) ||
                            (pause > kSecond && every >= 4 && (share < 0.2 || share > 0.6));
    const bool throughout = (count + 2) * every > pauses.size() && (count >= kFewestRepeats || starts.front() == every);
    if (every < 2 || checkpoint || !throughout || irregularity(starts, 1) > 0.2) continue;
    cadence = {cadence.signature, every,
               std::max<std::uint64_t>(usual([&](std::size_t i) { return beats[seen.beats[i]].sequence; }), 1),
               usual([&](std::size_t i) { return seen.beats[i]; }), (every - starts[count / 2] % every) % every};
    return;
  }
}

constexpr std::size_t kShortestLevel = 8;

// Splits where the means of the two sides differ most, as long as that is beyond the noise.
void split(const std::vector<double>& sums, std::size_t begin, std::size_t end, double noise, int depth,
           std::vector<std::size_t>& edges) {
  std::size_t best = 0;
  double strongest = 4 * noise;
  for (std::size_t at = begin + kShortestLevel; depth > 0 && at + kShortestLevel <= end; ++at) {
    const double left = as_real(at - begin);
    const double right = as_real(end - at);
    const double strength = std::abs((sums[at] - sums[begin]) / left - (sums[end] - sums[at]) / right) *
                            std::sqrt(left * right / (left + right));
    if (strength <= strongest) continue;
    strongest = strength;
    best = at;
  }
  if (best == 0) return;
  split(sums, begin, best, noise, depth - 1, edges);
  edges.push_back(best);
  split(sums, best, end, noise, depth - 1, edges);
}

}  // namespace

std::optional<Cadence> find_cadence(std::span<const Beat> beats) {
  constexpr std::size_t kMostCandidates = 64;
  double bytes = 0;
  for (const Beat& beat : beats) bytes += as_real(beat.bytes);
  std::unordered_map<std::uint64_t, Sightings> all;
  std::size_t place = 0;
  for (std::size_t i = 0; i < beats.size(); ++i) {
    if (256 * as_real(beats[i].bytes) * as_real(beats.size()) < bytes) continue;
    Sightings& seen = all[beats[i].signature];
    seen.beats.push_back(i);
    seen.places.push_back(place++);
  }
  // What happens only at start-up, however regularly, is no step.
  std::vector<const Sightings*> lasting;
  for (const auto& [signature, seen] : all) {
    if (seen.places.size() >= kFewestRepeats && 3 * (seen.places.back() - seen.places.front()) >= place)
      lasting.push_back(&seen);
  }
  const auto weight = [&](const Sightings* s) {
    return std::pair(as_real(beats[s->beats.front()].bytes) * as_real(s->beats.size()), s->beats.front());
  };
  std::ranges::sort(lasting, [&](const Sightings* a, const Sightings* b) { return weight(a) > weight(b); });
  lasting.resize(std::min(lasting.size(), kMostCandidates));

  // Of those with one period, the one that comes last in a step ends it.
  const auto merit = [](const Candidate& c) {
    const bool short_enough = c.duration <= kLongestStep;
    return std::tuple(short_enough, as_real(c.cadence.operations) * (short_enough ? 1 : -1), c.first_end);
  };
  std::optional<Candidate> best;
  for (const Sightings* seen : lasting) {
    const auto candidate = fit(beats, *seen);
    if (candidate && (!best || merit(*candidate) > merit(*best))) best = candidate;
  }
  if (!best) return std::nullopt;
  if (best->cadence.operations == 1) refine_by_pauses(beats, all[best->cadence.signature], best->cadence);
  return best->cadence;
}

std::vector<std::size_t> find_shifts(const std::vector<double>& values) {
  constexpr double kLeastShift = 0.03;
  constexpr std::size_t kMostShifts = 8;
  if (values.size() < 2 * kShortestLevel) return {};
  const auto level = [&](std::size_t begin, std::size_t end) {
    return median(std::vector(values.begin() + static_cast<std::ptrdiff_t>(begin),
                              values.begin() + static_cast<std::ptrdiff_t>(end)));
  };
  // A running median removes checkpoints, and leaves an edge where it is.
  std::vector<double> sums{0};
  std::vector<double> jumps;
  for (std::size_t i = 0; i < values.size(); ++i) {
    sums.push_back(sums.back() + level(std::max<std::size_t>(i, 2) - 2, std::min(i + 3, values.size())));
    if (i > 0) jumps.push_back(std::abs(values[i] - values[i - 1]));
  }
  const double noise = median(jumps);
  std::vector<std::size_t> edges{0};
  split(sums, 0, values.size(), noise, 6, edges);
  edges.push_back(values.size());

  // The weakest edge goes, until all that are left are worth telling.
  std::vector<double> levels;
  for (std::size_t i = 1; i < edges.size(); ++i) levels.push_back(level(edges[i - 1], edges[i]));
  while (levels.size() > 1) {
    std::pair<double, std::size_t> weakest{kInfinity, 0};
    for (std::size_t i = 1; i < levels.size(); ++i) {
      const double chance =
          7 * noise * std::sqrt(1 / as_real(edges[i] - edges[i - 1]) + 1 / as_real(edges[i + 1] - edges[i]));
      const double needed = std::max({kLeastShift * std::min(levels[i - 1], levels[i]), chance, 1.0});
      weakest = std::min(weakest, {std::abs(levels[i] - levels[i - 1]) / needed, i});
    }
    const auto [strength, at] = weakest;
    if (strength >= 1 && levels.size() <= kMostShifts + 1) break;
    edges.erase(edges.begin() + static_cast<std::ptrdiff_t>(at));
    levels.erase(levels.begin() + static_cast<std::ptrdiff_t>(at));
    levels[at - 1] = level(edges[at - 1], edges[at]);
  }
  // The running median may have blurred an edge by a place or two.
  for (std::size_t i = 1; i < levels.size(); ++i) {
    const auto is_new = [&](std::size_t at) {
      return std::abs(values[at] - levels[i]) < std::abs(values[at] - levels[i - 1]);
    };
    for (int moved = 0; moved < 3 && is_new(edges[i] - 1) == is_new(edges[i]); ++moved)
      is_new(edges[i]) ? --edges[i] : ++edges[i];
  }
  return {edges.begin() + 1, edges.end() - 1};
}

}  // namespace nccl_skew
