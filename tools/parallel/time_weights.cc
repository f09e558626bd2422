#include "time_weights.h"

#include <algorithm>

namespace nccl_skew {

std::vector<std::uint64_t> TimeWeights::before(Workers& workers, const std::vector<Nanos>& times) const {
  std::vector<std::uint64_t> weights;
  for (const Nanos time : times) weights.push_back(sums_[std::ranges::lower_bound(times_, time) - times_.begin()]);
  return workers.reduce(std::move(weights), [](std::vector<std::uint64_t> sum, const std::vector<std::uint64_t>& more) {
    std::ranges::transform(sum, more, sum.begin(), std::plus());
    return sum;
  });
}

// Each round narrows every range to one of its parts.
std::vector<Nanos> TimeWeights::reaching(Workers& workers, const std::vector<std::uint64_t>& amounts, Nanos first,
                                         Nanos last) const {
  constexpr Nanos kParts = 64;
  std::vector<Nanos> lows(amounts.size(), first);
  std::vector<Nanos> highs(amounts.size(), last);
  while (lows != highs) {
    std::vector<Nanos> probes;
    for (std::size_t i = 0; i < amounts.size(); ++i) {
      for (Nanos part = 0; part < kParts; ++part)
        probes.push_back(std::min(lows[i] + ((highs[i] - lows[i]) / kParts + 1) * part, highs[i]));
    }
    const std::vector<std::uint64_t> weights = before(workers, probes);
    for (std::size_t probe = 0; probe < probes.size(); ++probe) {
      const std::size_t i = probe / kParts;
      if (probes[probe] >= highs[i]) continue;
      weights[probe] >= amounts[i] ? highs[i] = probes[probe] : lows[i] = probes[probe] + 1;
    }
  }
  return lows;
}

}  // namespace nccl_skew
