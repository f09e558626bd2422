#include "timer_map.h"

namespace nccl_skew {
namespace {

using trace::TimerSample;

// The promptest callback still comes about this long after its stamp.
constexpr double kLeastPollingDelay = 700;

Nanos tick_of(const TimerSample& sample, Nanos otherwise) {
  return is_probed(sample) ? std::min(sample.tick_ns, kSecond) : otherwise;
}

// What some samples allow the offset to be, measured from `base`.
class Allowed {
 public:
  Allowed(const TimerSample& sample, Nanos tick)
      : base_(wrapping_sub(sample.stamp.ns, time_of(sample).ns)), at_(time_of(sample)), tick_(tick) {
    narrow(sample);
  }

  // How far the sample is outside; 0 if it fits.
  double miss(const TimerSample& sample) const {
    const Interval own = widened_to(time_of(sample));
    const Interval other = of(sample);
    return other.lower > own.upper ? other.lower - own.upper : std::min(other.upper - own.lower, 0.0);
  }

  void narrow(const TimerSample& sample) {
    const Interval own = widened_to(time_of(sample));
    const Interval other = of(sample);
    range_ = {std::max(own.lower, other.lower), std::min(own.upper, other.upper)};
    at_ = time_of(sample);
  }

 private:
  Interval widened_to(RawTime time) const { return range_.widened(kCrystals.drift * std::abs(as_real(time - at_))); }
  Interval of(const TimerSample& sample) const {
    const auto offset = [&](RawTime host) {
      return as_real(wrapping_sub(wrapping_sub(sample.stamp.ns, host.ns), base_));
    };
    return {sample.after ? offset(sample.after) : -kInfinity,
            sample.before ? offset(sample.before) + as_real(tick_of(sample, tick_)) : kInfinity};
  }

  Nanos base_;
  RawTime at_;
  Nanos tick_;
  Interval range_;
};

}  // namespace

// They come nearly in order, and those from earlier segments are in order already.
void sort_samples(std::vector<TimerSample>& samples) {
  constexpr std::ptrdiff_t kNear = 32;
  for (auto next = samples.begin(); next != samples.end(); ++next) {
    const TimerSample sample = *next;
    auto place = next;
    for (; place != samples.begin() && time_of(place[-1]) > time_of(sample); --place) *place = place[-1];
    *place = sample;
    if (next - place > kNear) return void(std::ranges::stable_sort(samples, {}, time_of));
  }
}

std::vector<TimerPiece> split_at_steps(std::vector<TimerSample> samples, Nanos tick) {
  constexpr std::size_t kWitnesses = 8;
  std::erase_if(samples, [](const TimerSample& s) { return !time_of(s); });
  sort_samples(samples);
  if (samples.empty()) return {};
  for (const TimerSample& sample : samples) tick = std::max(tick, std::min(sample.tick_ns, kSecond));
  std::vector<TimerPiece> pieces(1);
  pieces[0].samples.reserve(samples.size());
  Allowed allowed(samples.front(), tick);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    if (allowed.miss(samples[i]) == 0) {
      allowed.narrow(samples[i]);
      pieces.back().samples.push_back(samples[i]);
      continue;
    }
    const Allowed alone(samples[i], tick);
    int support = 0;
    for (std::size_t j = i + 1; j < std::min(samples.size(), i + 1 + kWitnesses); ++j) {
      support += (allowed.miss(samples[j]) != 0 ? 1 : 0) - (alone.miss(samples[j]) != 0 ? 1 : 0);
    }
    if (support < 2) continue;
    pieces.push_back({time_of(samples[i]), 0, {samples[i]}});
    allowed = alone;
  }
  // A piece of a sample or two is a wrong stamp that happened to come first.
  std::erase_if(pieces, [&](const TimerPiece& piece) {
    return (pieces.size() > 1 && piece.samples.size() < 3) ||
           std::ranges::none_of(piece.samples, [](const TimerSample& s) { return bool(s.after); });
  });
  for (std::size_t i = 1; i < pieces.size(); ++i) {
    const auto offset = [&](const TimerPiece& piece) {
      return TimerMap(piece.samples, tick).offset_at(pieces[i].begin);
    };
    pieces[i].step = wrapping_sub(offset(pieces[i]), offset(pieces[i - 1]));
  }
  return pieces;
}

TimerMap TimerMap::identity(double error) {
  TimerMap map;
  map.fixed_error_ = error;
  return map;
}

TimerMap::TimerMap(std::span<const TimerSample> samples, Nanos tick) {
  const TimerSample& middle = samples[samples.size() / 2];
  origin_ = time_of(middle);
  base_ = wrapping_sub(middle.stamp.ns, origin_.ns);
  // A tool can speed the tick up for a while, so a finer one than the GPU's own counts only for the probe that saw it.
  std::uint64_t grain = 0;
  tick_ = tick;
  for (const TimerSample& sample : samples) {
    tick_ = std::max(tick_, std::min(sample.tick_ns, kSecond));
    const auto distance = static_cast<std::uint64_t>(sample.stamp - samples.front().stamp);
    if (grain == 0 || distance % grain != 0) grain = std::gcd(grain, distance);
  }
  if (samples.size() >= 16) tick_ = std::max(tick_, static_cast<Nanos>(std::min<std::uint64_t>(grain, 4096)));

  Points floor;
  Points ceiling;
  floor.reserve(samples.size());
  ceiling.reserve(samples.size());
  for (const TimerSample& sample : samples) {
    if (sample.after) floor.push_back(point(sample.stamp, sample.after));
    if (sample.before) ceiling.push_back(point(sample.stamp + tick_of(sample, tick_), sample.before));
  }
  if (!std::ranges::is_sorted(ceiling, {}, &Point::time)) std::ranges::sort(ceiling, {}, &Point::time);

  // Callbacks hug the truth from one side. Launches are far from it on the other.
  line_ = line_between(floor, ceiling, kCrystals.drift);
  line_.value += std::min(room_above(line_, ceiling) / 2, kLeastPollingDelay);
  corridor_ = Corridor(std::move(floor), std::move(ceiling), kCrystals);
  if (std::ranges::any_of(samples, is_probed)) follow_probe(samples);
}

Point TimerMap::point(GpuTime stamp, RawTime host) const {
  return {as_real(host - origin_), as_real(wrapping_sub(wrapping_sub(stamp.ns, host.ns), base_))};
}

void TimerMap::follow_probe(std::span<const TimerSample> samples) {
  const auto above_line = [&](Point p) { return p.value - line_.at(p.time); };
  std::vector<Bracket> brackets;
  Points callbacks;
  for (const TimerSample& sample : samples) {
    if (!sample.after) continue;
    const Point floor = point(sample.stamp, sample.after);
    if (is_probed(sample)) {
      brackets.push_back(
          {floor.time, {above_line(floor), above_line(point(sample.stamp + tick_of(sample, tick_), sample.before))}});
    } else {
      callbacks.push_back({floor.time, above_line(floor)});
    }
  }
  bends_ = fit_probed_offset(brackets, callbacks);
}

double TimerMap::bend(RawTime from, RawTime to) const {
  const auto knot_at = [&](RawTime time) {
    return Point{as_real(time - origin_), between_knots(bends_, as_real(time - origin_))};
  };
  const Point first = knot_at(from);
  const Point last = knot_at(to);
  Interval range{0, 0};
  for (const Point& knot : bends_) {
    if (knot.time <= first.time || knot.time >= last.time) continue;
    const double off =
        knot.value - std::lerp(first.value, last.value, (knot.time - first.time) / (last.time - first.time));
    range = range.with(off);
  }
  return range.upper - range.lower;
}

Interval TimerMap::error_at(RawTime time) const {
  if (fixed_error_ >= 0) return {-fixed_error_, fixed_error_};
  const double since = as_real(time - origin_);
  return (corridor_.at(since) + -estimate(since)).widened(1);
}

}  // namespace nccl_skew
