#include "drift.h"

namespace nccl_skew::timesync {
namespace {

Nanos span_of(Piece piece) { return piece.back().time - piece.front().time; }

// Calls `use` with each sample, and its time and offset less its piece's means.
void for_each_centred(const std::vector<Piece>& pieces, const auto& use) {
  for (const Piece piece : pieces) {
    const auto time = [&](const Sample& sample) { return as_real(sample.time - piece.front().time); };
    const auto offset = [&](const Sample& sample) {
      return as_real(wrapping_sub(sample.offset, piece.front().offset));
    };
    double times = 0;
    double offsets = 0;
    for (const Sample& sample : piece) {
      times += time(sample);
      offsets += offset(sample);
    }
    const double count = as_real(piece.size());
    for (const Sample& sample : piece) use(sample, time(sample) - times / count, offset(sample) - offsets / count);
  }
}

// Equal shares of each piece that is long enough, each `window` long or up to twice that.
std::vector<Piece> windows_of(const std::vector<Piece>& pieces, Nanos window) {
  std::vector<Piece> windows;
  for (Piece rest : pieces) {
    for (Nanos left = span_of(rest) / window; left > 0 && rest.size() > 1; --left) {
      const Nanos end = rest.front().time + span_of(rest) / left;
      const auto beyond =
          std::partition_point(rest.begin() + 2, rest.end(), [&](const Sample& s) { return s.time <= end; });
      const auto size = static_cast<std::size_t>(beyond - rest.begin());
      windows.push_back(rest.first(size));
      rest = rest.subspan(size - 1);
    }
  }
  return windows;
}

}  // namespace

std::optional<Drift> fit_drift(const std::vector<Piece>& pieces, bool bounded) {
  double squares = 0;
  double products = 0;
  double rise = 0;
  double fall = 0;
  double freedom = -1 - as_real(pieces.size());
  for_each_centred(pieces, [&](const Sample& sample, double time, double offset) {
    squares += time * time;
    products += time * offset;
    ++freedom;
    if (!bounded || time == 0) return;
    rise += std::abs(time) * (time > 0 ? sample.above : sample.below);
    fall += std::abs(time) * (time > 0 ? sample.below : sample.above);
  });
  if (!(squares > 0)) return std::nullopt;
  const double slope = products / squares;
  double residuals = 0;
  for_each_centred(pieces, [&](const Sample& /*sample*/, double time, double offset) {
    residuals += (offset - slope * time) * (offset - slope * time);
  });

  double error = std::max(rise, fall) / squares;
  if (freedom > 0) {
    // Close to Student's t at the same tail, since a few samples say little about their own scatter.
    const double spread = std::sqrt(freedom * std::expm1(16 / (freedom - 0.2)));
    constexpr double kRounding = 1.0 / 12;  // whole nanoseconds can lie on a line by chance
    error += spread * std::sqrt(std::max(residuals / freedom, kRounding) / squares);
  } else if (error == 0) {
    error = kInfinity;
  }
  const Nanos begin = pieces.front().front().time;
  return Drift{slope * 1e9, error * 1e9, begin, pieces.back().back().time - begin};
}

DriftVerdict judge_drift(const std::vector<Piece>& pieces, double limit_ppb) {
  Nanos longest = 0;
  for (const Piece piece : pieces) longest = std::max(longest, span_of(piece));
  if (longest == 0) return {};
  for (Nanos window = std::min(kShortestDriftWindow, longest);; window = std::min(2 * window, longest)) {
    const auto least = [](const Drift& drift) { return std::abs(drift.ppb) - drift.error_ppb; };
    const auto most = [](const Drift& drift) { return std::abs(drift.ppb) + drift.error_ppb; };
    std::optional<Drift> surest;
    std::optional<Drift> widest;
    for (const Piece part : windows_of(pieces, window)) {
      const std::optional<Drift> drift = fit_drift({part});
      if (!drift) continue;
      if (!surest || least(*drift) > least(*surest)) surest = drift;
      if (!widest || most(*drift) > most(*widest)) widest = drift;
    }
    if (surest && least(*surest) > limit_ppb) return {Verdict::kExceeded, surest};
    if (widest && most(*widest) <= limit_ppb) return {Verdict::kWithin, widest};
    if (window == longest) return {widest ? Verdict::kTooCoarse : Verdict::kNotJudged, widest};
  }
}

}  // namespace nccl_skew::timesync
