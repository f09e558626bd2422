#include "probe_fit.h"

#include <array>
#include <optional>

#include "util/lists.h"

namespace nccl_skew {
namespace {

constexpr double kProbeKnotSpacing = kSecond;

// The truth is anywhere in a bracket, and a narrow one is no surer than the two directions are equal.
double weight_of(const Bracket& bracket) {
  constexpr double kAsymmetry = 100;
  const double width = bracket.offset.upper - bracket.offset.lower;
  return 1 / (width * width / 12 + kAsymmetry * kAsymmetry);
}

double middle_of(const Bracket& bracket) { return (bracket.offset.lower + bracket.offset.upper) / 2; }

double nearness(double distance) {
  const double far = std::min(std::abs(distance) / as_real(kProbeReach), 1.0);
  return std::pow(1 - far * far * far, 3);
}

std::optional<double> envelope_at(const Points& callbacks, double time) {
  constexpr double kReach = 2 * kSecond;
  constexpr std::ptrdiff_t kFewest = 16;
  const auto from = std::ranges::lower_bound(callbacks, time - kReach, {}, &Point::time);
  const auto to = std::ranges::upper_bound(callbacks, time + kReach, {}, &Point::time);
  if (to - from < kFewest || time < from->time - kProbeKnotSpacing / 2 ||
      time > std::prev(to)->time + kProbeKnotSpacing / 2)
    return std::nullopt;
  return line_over({from, to}, kCrystals.drift).at(time);
}

// A weighted parabola through the brackets around `time`, held to the bend of an ordinary crystal.
std::optional<double> smooth_at(const std::vector<Bracket>& brackets, double time, const Bracket* left_out = nullptr) {
  constexpr double kUsualRate = 2000;  // ns/s, of what the trend left
  constexpr double kUsualBend = 5;     // ns/s², as of a rate that changes by 10 ppb/s
  std::array<double, 5> w{};           // sums of weight times powers of the distance
  std::array<double, 3> y{};
  for (const Bracket& bracket : brackets) {
    double term = &bracket == left_out ? 0 : weight_of(bracket) * nearness(bracket.time - time);
    for (std::size_t power = 0; power < w.size(); ++power, term *= (bracket.time - time) / kSecond) {
      w[power] += term;
      if (power < y.size()) y[power] += term * middle_of(bracket);
    }
  }
  if (w[0] <= 0) return std::nullopt;
  const double rate = w[2] + 1 / (kUsualRate * kUsualRate);
  const double bend = w[4] + 1 / (kUsualBend * kUsualBend);
  const auto minor = [&](double a, double b, double c) {
    return a * (rate * bend - w[3] * w[3]) - b * (w[1] * bend - w[3] * w[2]) + c * (w[1] * w[3] - rate * w[2]);
  };
  const double value = minor(y[0], y[1], y[2]) / minor(w[0], w[1], w[2]);
  return only_if(std::isfinite(value), value);
}

// How far above the callbacks the truth lies. Nothing if the brackets are better explained without them.
std::optional<double> polling_delay(const std::vector<Bracket>& brackets, const Points& callbacks) {
  double weights = 0;
  double sum = 0;
  double squares = 0;
  double squares_alone = 0;
  for (const Bracket& bracket : brackets) {
    const auto envelope = envelope_at(callbacks, bracket.time);
    const auto alone = envelope ? smooth_at(brackets, bracket.time, &bracket) : std::nullopt;
    if (!alone) continue;
    const double weight = weight_of(bracket);
    const double gap = middle_of(bracket) - *envelope;
    weights += weight;
    sum += weight * gap;
    squares += weight * gap * gap;
    squares_alone += weight * std::pow(middle_of(bracket) - *alone, 2);
  }
  if (weights <= 0 || squares - sum * sum / weights > 1.25 * squares_alone) return std::nullopt;
  return sum / weights;
}

}  // namespace

Points fit_probed_offset(const std::vector<Bracket>& all, const Points& callbacks) {
  constexpr std::size_t kFewest = 3;
  constexpr std::size_t kMost = 256;
  constexpr double kWidest = 20 * kMicrosecond;  // beyond that, the callbacks alone give the better estimate
  std::vector<Bracket> brackets;
  for (std::size_t i = 0; i < all.size(); i += all.size() / kMost + 1) {
    if (all[i].offset.upper - all[i].offset.lower <= kWidest) brackets.push_back(all[i]);
  }
  if (brackets.size() < kFewest) return {};
  std::vector<double> times = to_vector(brackets, &Bracket::time);
  for (const Point& point : callbacks) times.push_back(point.time);
  std::ranges::sort(times);

  const auto delay = polling_delay(brackets, callbacks);
  Points knots;
  for (const double& time : times) {
    if (!knots.empty() && time - knots.back().time < (&time == &times.back() ? 1 : kProbeKnotSpacing)) continue;
    const auto envelope = envelope_at(callbacks, time);
    const auto next = std::ranges::lower_bound(brackets, time - 2 * kProbeKnotSpacing, {}, &Bracket::time);
    const bool probed_here = next != brackets.end() && next->time <= time + 2 * kProbeKnotSpacing;
    const auto smooth = probed_here ? smooth_at(brackets, time) : std::nullopt;
    knots.push_back({time, envelope && delay ? *envelope + *delay : smooth.value_or(0)});
  }
  return knots;
}

double between_knots(const Points& knots, double time) {
  if (knots.empty()) return 0;
  const auto next = std::ranges::upper_bound(knots, time, {}, &Point::time);
  if (next == knots.begin() || next == knots.end()) return (next == knots.end() ? knots.back() : knots.front()).value;
  const Point& last = *std::prev(next);
  return std::lerp(last.value, next->value, (time - last.time) / (next->time - last.time));
}

}  // namespace nccl_skew
