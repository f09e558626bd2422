#include "host_clock.h"

namespace nccl_skew {
namespace {

using trace::ClockSample;
using trace::ClockSource;

constexpr Nanos kKnotSpacing = 40 * kMillisecond;  // a host's processes all sample the same clock
constexpr double kSmallestStep = 5 * kMicrosecond;
constexpr double kUnseenSteering = 2e-6;  // how far the rate may stray between samples without showing in them
constexpr Nanos kPhcSilence = 3 * kSecond;

// The PHC is the host's clock only while it answers throughout.
ClockSource choose_source(const std::vector<ClockSample>& samples, RawTime begin, RawTime end) {
  std::vector<RawTime> times;
  for (const ClockSample& sample : samples) {
    if (sample.source == ClockSource::kPhc) times.push_back(sample.before);
  }
  const auto [first, last] = std::ranges::minmax_element(times);
  const bool covers = times.size() >= 2 && *first - begin < kPhcSilence && end - *last < kPhcSilence;
  return covers ? ClockSource::kPhc : ClockSource::kSystem;
}

}  // namespace

HostClock::HostClock(const std::vector<ClockSample>& samples, RawTime begin, RawTime end)
    : source_(choose_source(samples, begin, end)) {
  std::vector<Knot> all;
  for (const ClockSample& sample : samples) {
    if (sample.source != source_) continue;
    const Nanos half = std::max<Nanos>(sample.after - sample.before, 0) / 2;
    const RawTime middle = sample.before + half;
    all.push_back({middle, wrapping_sub(sample.value.ns, middle.ns), as_real(half) + 1});
  }
  std::ranges::sort(all, [](const Knot& a, const Knot& b) { return a.at < b.at; });
  for (const Knot& knot : all) {
    if (knots_.empty() || knot.at - knots_.back().at >= kKnotSpacing) knots_.push_back(knot);
  }
  find_steps();
}

// A step is a change that the rates on either side do not explain. A slew, however fast, lasts several samples.
void HostClock::find_steps() {
  if (knots_.size() < 2) return;
  std::vector<double> rates;
  std::vector<double> blurs;
  for (std::size_t i = 0; i + 1 < knots_.size(); ++i) {
    rates.push_back(as_real(wrapping_sub(knots_[i + 1].offset, knots_[i].offset)) /
                    as_real(knots_[i + 1].at - knots_[i].at));
    blurs.push_back((knots_[i].error + knots_[i + 1].error) / as_real(knots_[i + 1].at - knots_[i].at));
  }
  double moved = 0;
  for (std::size_t i = 0; i < rates.size(); ++i) {
    const auto around = [i](const std::vector<double>& all) {
      return std::vector(all.begin() + static_cast<std::ptrdiff_t>(i < 2 ? 0 : i - 2),
                         all.begin() + static_cast<std::ptrdiff_t>(std::min(i + 3, all.size())));
    };
    const double usual =
        rates.size() >= 3 ? median(around(rates)) : std::clamp(rates[i], -kSteeredClocks.drift, kSteeredClocks.drift);
    const double usual_blur = std::ranges::max(around(blurs));
    Knot& knot = knots_[i];
    const double span = as_real(knots_[i + 1].at - knot.at);
    const double unexplained = (rates[i] - usual) * span;
    // Over an idle gap a servo has time to change its mind, and a crystal to wander.
    const double leeway =
        10 * kUnseenSteering + std::min(2 * usual_blur + kCrystals.wander * span, 2 * kSteeredClocks.drift);
    knot.steps = std::abs(unexplained) > kSmallestStep + 4 * (knot.error + knots_[i + 1].error) + leeway * span &&
                 std::abs(unexplained) > 2 * usual_blur * std::min(span, as_real(kSecond));
    knot.rate = knot.steps ? usual : rates[i];
    knot.blur = knot.steps ? usual_blur : blurs[i];
    if (knot.steps) steps_.push_back({knot.at + to_nanos(span / 2), to_nanos(unexplained)});
    moved += knot.rate * span;
  }
  knots_.back().rate = knots_[knots_.size() - 2].rate;
  knots_.back().blur = knots_[knots_.size() - 2].blur;
  rate_ = moved / as_real(knots_.back().at - knots_.front().at);
  for (std::size_t i = 0; i < knots_.size(); ++i) {
    const auto differs = [&](std::size_t other) {
      return other < knots_.size() ? std::abs(knots_[other].rate - knots_[i].rate) : 0;
    };
    knots_[i].bend = std::max(differs(i - 1), differs(i + 1)) + kUnseenSteering;
  }
}

HostClock::Reading HostClock::read(RawTime time) const {
  if (knots_.empty()) return {{time.ns}, 0};
  const auto next = std::ranges::partition_point(knots_, [&](const Knot& knot) { return knot.at <= time; });
  const bool inside = next != knots_.begin() && next != knots_.end();
  const Knot& before = next == knots_.begin() ? *next : *std::prev(next);
  const Knot& nearest = inside && next->at - time < time - before.at ? *next : before;
  const double distance = as_real(time - nearest.at);

  const double reach = std::abs(distance);
  const double span = inside ? as_real(next->at - before.at) : reach;
  double error = before.error + reach * (knots_.size() < 2 ? kSteeredClocks.drift : before.bend) +
                 reach * std::min(kCrystals.wander * span, 2 * kSteeredClocks.drift);
  error += inside ? next->error : reach * before.blur;
  // A step may come on either side, and hides the rate.
  if (inside && before.steps)
    error += std::abs(as_real(wrapping_sub(next->offset, before.offset))) + 3 * kSteeredClocks.drift * span;
  return {{wrapping_add(wrapping_add(time.ns, nearest.offset), to_nanos(before.rate * distance))}, error};
}

}  // namespace nccl_skew
