#include "sim/month.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "sim/draw_shapes.h"
#include "sim/noise.h"

namespace sim {

namespace {

constexpr int kGpus = Month::kGpusPerHost;

std::vector<int> draw_hosts(Noise& noise, int all, int wanted) {
  std::vector<int> hosts(static_cast<std::size_t>(all));
  std::iota(hosts.begin(), hosts.end(), 0);
  for (auto next = hosts.begin(); next != hosts.begin() + wanted; ++next)
    std::iter_swap(next, next + noise.below(static_cast<std::size_t>(hosts.end() - next)));
  hosts.resize(static_cast<std::size_t>(wanted));
  return hosts;
}

std::vector<BadPart> draw_parts(Noise& noise, const Cluster& cluster) {
  const std::array<Fault, 3> of_hosts{{{.type = FaultType::kSlowNetwork, .size = noise.uniform(1.5, 3)},
                                       {.type = FaultType::kLoaderStall, .size = noise.uniform(20, 50) * kMs},
                                       {.type = FaultType::kClockOffset, .size = noise.uniform(5, 100) * kMs}}};
  std::vector<BadPart> parts;
  for (const int host : draw_hosts(noise, cluster.hosts, cluster.bad_gpus + cluster.bad_hosts)) {
    const bool gpu = std::ssize(parts) < cluster.bad_gpus;
    parts.push_back({host, gpu ? noise.below(kGpus) : -1,
                     gpu ? Fault{FaultType::kSlowGpu, noise.uniform(0.1, 0.3)} : of_hosts.at(parts.size() % 3),
                     noise.below(static_cast<std::size_t>(cluster.jobs / 2))});
  }
  return parts;
}

Plan draw_job(Noise& noise, const Cluster& cluster, int number) {
  constexpr std::array kShapes{Shape::kDdp, Shape::kFsdp, Shape::kHsdp, Shape::kPipeline};
  constexpr double kMonth = 30 * 24 * 3600 * kSec;
  Plan plan = draw_overlapping_job(kShapes.at(static_cast<std::size_t>(noise.below(kShapes.size()))),
                                   cluster.seed * 1'000'000 + static_cast<std::uint64_t>(number));
  if (plan.shape == Shape::kHsdp) {
    plan.data = plan.ranks() / kGpus;
    plan.tensor = kGpus;
  }
  plan.gpus_per_host = kGpus;
  plan.placement = draw_hosts(noise, cluster.hosts, plan.hosts());
  plan.user = "user" + std::to_string(noise.below(20));
  plan.start = kMonth * number / cluster.jobs - 2 * kMonth;
  plan.faults.clear();
  // One job in fifty of anybody's has a slow rank that is nobody's fault.
  const int some = noise.below(static_cast<std::size_t>(plan.ranks()));
  if (plan.user == Month::kFixedRankUser || plan.user == Month::kMovingRankUser || noise.chance(0.02))
    plan.faults.push_back(
        {FaultType::kSlowGpu, noise.uniform(0.1, 0.3), {plan.user == Month::kFixedRankUser ? 3 : some}});
  return plan;
}

}  // namespace

Month draw_month(const Cluster& cluster) {
  Noise noise(cluster.seed);
  Month month{.parts = draw_parts(noise, cluster)};
  for (int number = 0; number < cluster.jobs; ++number) {
    Plan& plan = month.jobs.emplace_back(draw_job(noise, cluster, number));
    for (BadPart& part : month.parts) {
      const auto place = static_cast<int>(std::ranges::find(plan.placement, part.host) - plan.placement.begin());
      if (place == plan.hosts() || number < part.first_job) continue;
      part.affected.push_back(number);
      plan.faults.emplace_back(part.fault).ranks =
          part.gpu < 0 ? plan.ranks_on(place) : std::vector{place * kGpus + part.gpu};
    }
  }
  return month;
}

}  // namespace sim
