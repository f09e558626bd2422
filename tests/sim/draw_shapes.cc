#include "sim/draw_shapes.h"

#include <algorithm>
#include <array>

#include "sim/noise.h"

namespace sim {
namespace {

void draw_size(Noise& noise, Plan& plan) {
  const int ranks = plan.shape == Shape::kServing ? 16 : 16 << noise.below(3);
  plan.gpus_per_host = ranks == 16 ? 4 : 4 << noise.below(2);
  if (plan.shape == Shape::kHsdp) plan.tensor = plan.gpus_per_host;
  if (plan.shape == Shape::kExperts) plan.tensor = 8;
  if (plan.shape == Shape::kPipeline) {
    plan.tensor = 2 << noise.below(2);
    plan.pipeline = std::min(2 << noise.below(2), ranks / plan.tensor / 2);
    plan.microbatches = 4 + noise.below(3);
  }
  plan.data = ranks / plan.tensor / plan.pipeline;
}

Fault draw_fault(Noise& noise, const Plan& plan) {
  const int rank = noise.below(static_cast<std::size_t>(plan.ranks()));
  const int first = noise.chance(0.7) ? 0 : 5 + noise.below(10);
  const double step = 3 * plan.piece * (plan.shape == Shape::kPipeline ? 2 * plan.microbatches : plan.model.layers);
  switch (noise.below(5)) {
    case 0:
      return {.type = FaultType::kSlowGpu, .size = 0.05, .ranks = {rank}, .first_step = first};
    case 1:
      return {.type = FaultType::kSlowGpu, .size = 0.3, .ranks = {rank}, .first_step = first};
    case 2:
      // On rank 0 that would be its logging.
      return {.type = FaultType::kLoaderStall,
              .size = noise.uniform(0.2, 1) * step,
              .ranks = {std::max(rank, 1)},
              .first_step = first,
              .every = 1 + noise.below(5)};
    case 3:
      return {.type = FaultType::kSlowNetwork,
              .size = noise.uniform(0.5, 3),
              .ranks = plan.ranks_on(plan.host_of(rank)),
              .first_step = first};
    default:
      return {.type = FaultType::kClockOffset,
              .size = (noise.chance(0.5) ? 1 : -1) * noise.log_uniform(1 * kMs, 100 * kMs),
              .ranks = plan.ranks_on(plan.host_of(rank))};
  }
}

}  // namespace

Plan draw_overlapping_job(Shape shape, std::uint64_t seed) {
  Noise noise(seed * 8 + static_cast<std::uint64_t>(shape));
  const bool serving = shape == Shape::kServing;
  Plan plan{.seed = seed, .shape = shape, .steps = serving ? 100 : 40, .graphs = serving};
  draw_size(noise, plan);
  plan.piece = serving ? noise.uniform(0.2 * kMs, 0.6 * kMs) : noise.log_uniform(2 * kMs, 10 * kMs);
  plan.model = {.layers = serving ? 8 + noise.below(9) : 4 + noise.below(5),
                .transfer = noise.uniform(0.2, 1.1),
                .streams = noise.chance(0.5),
                .reads_loss = noise.chance(0.7),
                .gpu_spread = noise.chance(0.5) ? 0.01 : 0,
                .uneven = noise.chance(0.33) ? noise.uniform(0.05, 0.2) : 0,
                .chores = !serving && noise.chance(0.33)};
  plan.tick = noise.chance(0.5) ? 32 : 1024;
  const std::size_t faults = (noise.below(4) + 1) / 2;
  while (plan.faults.size() < faults) {
    const Fault fault = draw_fault(noise, plan);
    // Two of a kind on one rank are one fault, and two bad hosts of four leave no majority.
    const auto clashes = [&](const Fault& other) {
      return other.ranks == fault.ranks || (other.type == fault.type && fault.ranks.size() > 1);
    };
    if (std::ranges::none_of(plan.faults, clashes)) plan.faults.push_back(fault);
  }
  return plan;
}

double step_of_fast_server(const Plan& plan) { return 2 * plan.model.layers * 50 * kUs; }

Plan draw_fast_server(std::uint64_t seed, double length) {
  Noise noise(seed);
  Plan plan{.seed = seed, .shape = Shape::kServing, .data = 4, .gpus_per_host = 4, .piece = 50 * kUs, .budget = 0.001};
  plan.model = {.layers = std::array{12, 16, 28, 32, 40, 64}[noise.below(6)], .transfer = 0.01, .host_calls = 0.25};
  plan.steps = static_cast<int>(length / step_of_fast_server(plan));
  return plan;
}

}  // namespace sim
