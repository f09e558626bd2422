#include "switch_clock.h"

#include "model/report/thresholds.h"
#include "util/numbers.h"

namespace nccl_skew {

namespace {

// All that a switch has sent, at even steps.
class Totals {
 public:
  Totals(const SwitchTelemetry::Ports& ports, Nanos finest) {
    constexpr Nanos kMostSteps = 4096;
    std::vector<const Counter*> counters;
    for (const auto& [name, port] : ports) {
      for (const Counter& counter : port.counters) {
        if (counter.signal != Signal::kOctetsOut || !counter.queue.empty() || counter.spans.empty()) continue;
        counters.push_back(&counter);
        begin_ = begin_ ? std::min(begin_, counter.spans.front().begin) : counter.spans.front().begin;
        end_ = std::max(end_, counter.spans.back().end);
      }
    }
    step_ = std::max(finest, (end_ - begin_) / kMostSteps);
    sums_.resize(place_of(end_) + 2);
    known_.resize(sums_.size());
    for (const Counter* counter : counters) {
      for (const Counter::Span& span : counter->spans) spread(span);
    }
    std::partial_sum(sums_.begin(), sums_.end(), sums_.begin());
    std::partial_sum(known_.begin(), known_.end(), known_.begin());
  }

  WallTime begin() const { return begin_; }
  WallTime end() const { return end_; }
  Nanos step() const { return step_; }

  std::optional<double> between(WallTime from, WallTime to) const {
    if (from < begin_ || to > end_ ||
        known_[place_of(to) + 1] - known_[place_of(from)] <= place_of(to) - place_of(from))
      return std::nullopt;
    return at(to) - at(from);
  }

 private:
  std::size_t place_of(WallTime time) const { return static_cast<std::size_t>((time - begin_) / step_); }
  double at(WallTime time) const {
    return std::lerp(sums_[place_of(time)], sums_[place_of(time) + 1],
                     as_real((time - begin_) % step_) / as_real(step_));
  }
  void spread(const Counter::Span& span) {
    for (std::size_t place = place_of(span.begin); place <= place_of(span.end); ++place) {
      const WallTime from = begin_ + static_cast<Nanos>(place) * step_;
      sums_[place + 1] += span.value * as_real(std::min(span.end, from + step_) - std::max(span.begin, from)) /
                          as_real(span.end - span.begin);
      known_[place + 1] = 1;
    }
  }

  WallTime begin_;
  WallTime end_;
  Nanos step_ = 0;
  std::vector<double> sums_;
  std::vector<std::size_t> known_;  // steps with a reading
};

// The share of the job's bytes that the switch cannot have sent, by that clock. It is taken over a few bins at a time,
// since the two count a message at slightly different moments.
double shortfall(const Totals& totals, const SentBytes& sent, Nanos error) {
  constexpr std::size_t kTogether = 4;
  double all = 0;
  double lacking = 0;
  for (std::size_t bin = 0; bin + kTogether <= sent.bins.size(); bin += kTogether) {
    const auto part = sent.bins.subspan(bin, kTogether);
    const double own = std::reduce(part.begin(), part.end());
    const WallTime from = sent.begin + static_cast<Nanos>(bin) * sent.width + error;
    all += own;
    lacking += std::max(own - totals.between(from, from + std::ssize(part) * sent.width).value_or(0), 0.0);
  }
  return all > 0 ? lacking / all : 0;
}

// The correlation. It is 0 where the switch's time covers too little of the job's.
double match(const Totals& totals, const SentBytes& sent, Nanos error) {
  const auto size = std::ssize(sent.bins);
  const std::ptrdiff_t margin = sent.whole ? size / 4 + 1 : 0;
  std::array<double, 6> sums{};
  auto& [count, x, y, xx, yy, xy] = sums;
  std::ptrdiff_t within = 0;
  for (std::ptrdiff_t bin = -margin; bin < size + margin; ++bin) {
    const WallTime from = sent.begin + bin * sent.width + error;
    const auto counted = totals.between(from, from + sent.width);
    if (!counted) continue;
    const bool running = bin >= 0 && bin < size;
    const double own = running ? sent.bins[static_cast<std::size_t>(bin)] : 0;
    within += running ? 1 : 0;
    sums = {count + 1, x + own, y + *counted, xx + own * own, yy + *counted * *counted, xy + own * *counted};
  }
  const double spread = (count * xx - x * x) * (count * yy - y * y);
  return 4 * within >= 3 * size && spread > 0 ? (count * xy - x * y) / std::sqrt(spread) : 0;
}

}  // namespace

Nanos find_clock_error(const SwitchTelemetry::Ports& ports, const SentBytes& sent) {
  constexpr std::size_t kFewestBins = 12;
  constexpr double kAsGood = 0.005;
  if (sent.bins.size() < kFewestBins) return 0;
  const Totals totals(ports, sent.width / 2);
  const Nanos length = std::ssize(sent.bins) * sent.width;
  const Nanos first = totals.begin() - sent.begin - length / 4;
  std::vector<std::pair<Nanos, double>> fits;
  double best = 0;
  const double impossible = shortfall(totals, sent, 0);
  for (Nanos error = first; impossible > threshold::kImpossibleShare && error <= totals.end() - sent.begin - length / 2;
       error += totals.step()) {
    if (2 * shortfall(totals, sent, error) < impossible)
      best = std::max(best, fits.emplace_back(error, match(totals, sent, error)).second);
  }
  if (best < threshold::kTrafficMatch || 2 * (1 - best) > 1 - match(totals, sent, 0)) return 0;
  // An earlier run of the same job fits as well, so the smallest error is taken.
  std::erase_if(fits, [&](const auto& fit) { return fit.second < best - kAsGood; });
  return std::ranges::min(fits, {}, [](const auto& fit) { return std::abs(fit.first); }).first;
}

}  // namespace nccl_skew
