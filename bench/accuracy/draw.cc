#include "accuracy/draw.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "sim/history.h"
#include "sim/noise.h"
#include "util/lists.h"

namespace bench {
namespace {

using sim::Fault;
using sim::FaultType;
using sim::kMs;
using sim::kUs;
using sim::Noise;
using sim::Plan;

template <class T>
T one_of(Noise& noise, const std::vector<T>& choices) {
  return choices[noise.below(choices.size())];
}

Plan draw_shape(Noise& noise, std::uint64_t seed, int ranks) {
  Plan plan{.seed = seed, .steps = 40};
  plan.gpus_per_host = ranks <= 16 ? one_of<int>(noise, {2, 4}) : ranks <= 64 ? one_of<int>(noise, {4, 8}) : 8;
  plan.tensor = std::min(one_of<int>(noise, {1, 2, 4, 8}), plan.gpus_per_host);
  plan.pipeline = std::min(one_of<int>(noise, {1, 1, 2, 4}), ranks / plan.tensor / 2);
  plan.data = ranks / plan.tensor / plan.pipeline;
  plan.piece = noise.log_uniform(200 * kUs, 2 * kMs);
  plan.experts = plan.data >= 4 && noise.chance(0.25);
  plan.broadcasts = plan.tensor > 1 && noise.chance(0.2);
  plan.tree = noise.chance(0.6);
  plan.nccl_version = plan.tree && noise.chance(1.0 / 6) ? 23203 : 22809;
  plan.checkpoints = noise.chance(0.25);
  plan.idle_gap = noise.chance(0.15) ? noise.uniform(1, 20) * sim::kSec : 0;
  plan.ntp = noise.chance(0.5);
  plan.tick = noise.chance(0.5) ? 32 : 1024;
  return plan;
}

std::vector<sim::Link> links_of(Plan plan) {
  plan.steps = 1;
  return nccl_skew::keys_of(sim::run(plan).fastest);
}

void choose_links(Noise& noise, const Plan& plan, Fault& fault) {
  const std::vector<sim::Link> links = links_of(plan);
  const sim::Link chosen = one_of(noise, links);
  fault.links = {chosen};
  if (fault.type == FaultType::kSharedPath) {
    fault.first_step = 0;
    if (const sim::Link other = one_of(noise, links); other != chosen) fault.links.push_back(other);
  } else if (fault.type == FaultType::kSlowNic) {
    fault.links.clear();
    std::copy_if(links.begin(), links.end(), std::back_inserter(fault.links),
                 [&](const sim::Link& l) { return l.from == chosen.from || l.to == chosen.from; });
  }
}

// Nothing when the type does not fit the job.
std::vector<Fault> draw_fault(Noise& noise, const Plan& plan) {
  Fault fault{.type = static_cast<FaultType>(noise.below(static_cast<std::size_t>(FaultType::kClockOnUtc) + 1))};
  // One in eight is exactly the smallest size, whose rate is stated apart.
  fault.size = noise.chance(0.125) ? 20 * kUs : noise.log_uniform(20 * kUs, 10 * kMs);
  fault.first_step = noise.chance(0.5) ? 0 : 1 + noise.below(19);
  const int rank = noise.below(static_cast<std::size_t>(plan.ranks()));
  const auto block = [&](int size) {
    std::vector<int> ranks(size);
    std::iota(ranks.begin(), ranks.end(), rank / size * size);
    return ranks;
  };
  switch (fault.type) {
    case FaultType::kLateGpu:
    case FaultType::kLateHost:
      // A host that holds a whole stage cannot be told from that stage.
      fault.ranks = noise.chance(0.25) && plan.tensor * plan.data > plan.gpus_per_host
                        ? plan.ranks_on(plan.host_of(rank))
                        : std::vector{rank};
      fault.once_a_step = noise.chance(0.5);
      return {fault};
    case FaultType::kSlowStage:
      fault.ranks = block(plan.tensor * plan.data);
      fault.first_step = 0;
      return plan.pipeline > 1 ? std::vector{fault} : std::vector<Fault>();
    case FaultType::kMovingLateness:
      return {fault};
    case FaultType::kSlowGroup:
      fault.ranks = block(plan.tensor);
      return plan.tensor > 1 ? std::vector{fault} : std::vector<Fault>();
    case FaultType::kSlowLink:
    case FaultType::kJitteryLink:
    case FaultType::kSlowNic:
    case FaultType::kSharedPath:
      choose_links(noise, plan, fault);
      return {fault};
    default:
      fault.ranks = plan.ranks_on(plan.host_of(rank));
      if (fault.type == FaultType::kClockStep) fault.first_step = 10 + noise.below(10);
      if (fault.type == FaultType::kClockOnUtc) fault.size = 37 * sim::kSec;
      if (noise.chance(0.5)) fault.size = -fault.size;
      // A clock that is behind by just as much as its rank is late hides that.
      if (fault.type == FaultType::kClockOffset && fault.size < 0 && plan.faults.empty())
        return {fault, {FaultType::kLateGpu, -fault.size, {rank}}};
      return {fault};
  }
}

bool is_clock(const Fault& fault) { return fault.type >= FaultType::kClockOffset; }

// Two faults of one cause on the same culprit are one fault. With two of few clocks wrong, there is no majority.
bool clashes(const Plan& plan, const Fault& fault) {
  return std::ranges::any_of(plan.faults, [&](const Fault& other) {
    const auto shares = [](const auto& a, const auto& b) {
      return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
    };
    if (is_clock(fault) != is_clock(other)) return false;
    const bool both_moving = fault.type == FaultType::kMovingLateness && other.type == fault.type;
    const bool same_kind = (fault.type == FaultType::kSlowGroup) == (other.type == FaultType::kSlowGroup);
    const bool both_stages = fault.type == FaultType::kSlowStage && other.type == fault.type && plan.pipeline == 2;
    return both_moving || both_stages || (same_kind && shares(fault.ranks, other.ranks)) ||
           shares(fault.links, other.links) || (is_clock(fault) && plan.hosts() < 5);
  });
}

}  // namespace

Plan draw_job(std::uint64_t seed) {
  Noise noise(seed ^ 0xd4a3);
  Plan plan = draw_shape(noise, seed, 8 << noise.below(7));
  const auto wanted = one_of<std::size_t>(noise, {0, 1, 1, 2});
  while (plan.faults.size() < wanted) {
    for (const Fault& fault : draw_fault(noise, plan)) {
      if (!clashes(plan, fault)) plan.faults.push_back(fault);
    }
  }
  // Under NTP an error of a millisecond is no fault, so wrong clocks are set among good ones.
  if (std::ranges::any_of(plan.faults, is_clock)) plan.ntp = false;
  return plan;
}

Plan draw_jittery_job(std::uint64_t seed, double jitter) {
  Noise noise(seed ^ 0x717);
  Plan plan = draw_shape(noise, seed, 32);
  const std::vector<sim::Link> links = links_of(plan);
  std::set<sim::Link> chosen;
  while (chosen.size() < 3) chosen.insert(one_of(noise, links));
  for (const sim::Link& link : chosen)
    plan.faults.push_back({.type = FaultType::kJitteryLink, .size = jitter, .links = {link}});
  return plan;
}

Plan draw_ntp_job(std::uint64_t seed) {
  Noise noise(seed ^ 0x4e7);
  Plan plan = draw_shape(noise, seed, 512);
  plan.ntp = true;
  return plan;
}

}  // namespace bench
