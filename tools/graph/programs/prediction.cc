#include "prediction.h"

#include "util/lists.h"

namespace nccl_skew {
namespace {

// What is predicted, and from what. A queued kernel shows nothing.
using Pairs = std::vector<std::pair<const Instance*, const Instance*>>;

Pairs pair_steps(const std::vector<Instance>& instances) {
  Pairs pairs;
  for (const Instance* before = nullptr; const Instance& instance : instances) {
    if (instance.nth == 0) before = nullptr;
    if (instance.queued() || instance.vague) continue;
    if (before != nullptr) pairs.emplace_back(&instance, before);
    before = &instance;
  }
  return pairs;
}

// Two ranks differ in the same way in every step, so a few steps say all that there is to say.
Pairs pair_ranks(const std::vector<Instance>& instances) {
  constexpr std::size_t kSteps = 4;
  Pairs pairs;
  std::array<const Instance*, kSteps> before{};
  for (const Instance& instance : instances) {
    if (instance.nth >= kSteps || instance.queued() || instance.vague) continue;
    if (before[instance.nth] != nullptr) pairs.emplace_back(&instance, before[instance.nth]);
    before[instance.nth] = &instance;
  }
  return pairs;
}

std::vector<double> errors_of(const Pairs& pairs, Edges guess, const std::vector<Scale>& scales) {
  constexpr double kResolution = 1 * kMicrosecond;
  std::vector<double> best;
  double least = kInfinity;
  for (const Scale& scale : scales) {
    const auto size = [&](const Instance& instance) {
      return scale.back == 0 ? 1 : std::max(instance.length(scale.edges.value_or(guess), scale.back), 1.0);
    };
    std::vector<double> errors;
    for (const auto& [instance, before] : pairs) {
      const double growth = std::clamp(size(*instance) / size(*before), 0.1, 10.0);
      errors.push_back(std::log(std::abs(instance->length(guess) - growth * before->length(guess)) + kResolution));
    }
    if (const double sum = std::accumulate(errors.begin(), errors.end(), 0.0); sum < least) {
      least = sum;
      best = std::move(errors);
    }
  }
  return best;
}

}  // namespace

bool is_refuted(const std::vector<Instance>& instances, Edges guess) {
  std::vector<double> lengths;
  for (const Instance& instance : instances) {
    if (!instance.queued()) lengths.push_back(instance.length(guess));
  }
  const double least = std::max(median(lengths) / 8, 0.0);
  // A small operation, such as the loss's, follows the one before with no compute between, and may be late even so.
  const bool may_follow_at_once = guess.awaited == 1 && !instances.front().back(0).is_large();
  const auto too_soon = std::ranges::count_if(instances, [&](const Instance& instance) {
    const double length = instance.length(guess);
    return length < -instance.back(std::max(guess.awaited, std::uint8_t{1})).slack ||
           (length < least && instance.queued() && !may_follow_at_once);
  });
  return 10 * static_cast<std::size_t>(too_soon) > instances.size();
}

std::vector<double> prediction_errors(const std::vector<Instance>& instances, Edges guess, std::vector<Scale> scales) {
  std::vector<double> all = errors_of(pair_steps(instances), guess, scales);
  // Under a wrong guess the piece before holds nearly the same wait, which would then cancel.
  std::erase_if(scales, [](const Scale& scale) { return scale.back != 0 && !scale.edges; });
  append(all, errors_of(pair_ranks(instances), guess, scales));
  return all;
}

bool clearly_smaller(const std::vector<double>& errors, const std::vector<double>& others, double margin) {
  constexpr double kSigmas = 3;
  double sum = 0;
  double squares = 0;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    sum += others[i] - errors[i];
    squares += (others[i] - errors[i]) * (others[i] - errors[i]);
  }
  return sum > kSigmas * std::sqrt(squares) && sum > margin * as_real(errors.size());
}

}  // namespace nccl_skew
