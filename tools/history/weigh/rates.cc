#include "rates.h"

namespace nccl_skew::history {

const health::Fault* Allocation::fault() const {
  const health::Fault* worst = nullptr;
  for (const health::Fault& one : host->faults) {
    if (one.follows_host && one.cause != Cause::kClockError && (worst == nullptr || one.gpu_hours > worst->gpu_hours))
      worst = &one;
  }
  return worst;
}

bool Allocation::has_wide_fault() const {
  return fault() != nullptr &&
         std::ranges::all_of(gpus, [](const GpuRecord* gpu) { return gpu->late == Origin::kNone; });
}

Rates::Rates(const Allocations& allocations, const std::set<std::string>& suspects)
    : allocations_(allocations), suspects_(suspects) {
  for (const auto& [host, own] : allocations) {
    if (!suspects.contains(host)) count(own, all_);
  }
}

void Rates::count(const std::vector<Allocation>& allocations, Tallies& tallies) {
  for (const Allocation& allocation : allocations) {
    if (!allocation.job->judged && allocation.fault() == nullptr) continue;
    const auto add = [&](std::int64_t subject, bool at_fault) {
      Tally& tally = tallies[{allocation.user(), subject}];
      ++tally.seen;
      tally.at_fault += at_fault ? 1 : 0;
    };
    add(kAnyHost, allocation.fault() != nullptr);
    add(kWholeHost, allocation.has_wide_fault());
    for (const GpuRecord* gpu : allocation.gpus) {
      for (const std::int64_t subject : {kAnyGpu, gpu->rank})
        add(subject, gpu->late != Origin::kNone || gpu->slowness > threshold::kPlainlySlow);
    }
  }
}

Rates::Tally Rates::elsewhere(const Allocation& allocation, std::int64_t subject) const {
  const std::string& host = allocation.host->name;
  const auto [own, fresh] = by_host_.try_emplace(host);
  if (fresh && !suspects_.contains(host)) count(allocations_.at(host), own->second);
  const auto in = [&](const Tallies& tallies) {
    return value_at(tallies, Tallies::key_type(allocation.user(), subject)).value_or(Tally{});
  };
  return {in(all_).seen - in(own->second).seen, in(all_).at_fault - in(own->second).at_fault};
}

double Rates::rate(const Allocation& allocation, std::int64_t subject) const {
  const Tally tally = elsewhere(allocation, subject);
  return (tally.at_fault + threshold::kPriorRate * threshold::kPriorWeight) / (tally.seen + threshold::kPriorWeight);
}

double Rates::of_gpu(const Allocation& allocation, const GpuRecord& gpu) const {
  const double any = rate(allocation, kAnyGpu);
  const Tally same = elsewhere(allocation, gpu.rank);
  return std::max(any, (same.at_fault + any) / (same.seen + 1));
}

double Rates::of_host(const Allocation& allocation) const {
  double highest = rate(allocation, kAnyHost);
  for (const GpuRecord* gpu : allocation.gpus) highest = std::max(highest, of_gpu(allocation, *gpu));
  return highest;
}

std::vector<health::CodeFault> find_code_faults(const Allocations& allocations,
                                                const std::set<std::string>& convicted) {
  struct Spread {
    std::set<const JobRecord*> seen;
    std::set<const JobRecord*> at_fault;
    std::set<std::string_view> hosts;
  };
  std::map<std::pair<std::string, std::int64_t>, Spread> spreads;  // by user, and rank or -1
  for (const bool faults : {true, false}) {
    for (const auto& [host, own] : allocations) {
      for (const Allocation& allocation : std::span(own).first(convicted.contains(host) ? 0 : own.size())) {
        const auto note = [&](std::int64_t rank, bool late) {
          if (faults && late) {
            Spread& spread = spreads[{allocation.user(), rank}];
            spread.at_fault.insert(allocation.job);
            spread.hosts.insert(allocation.host->name);
          } else if (const auto spread = spreads.find({allocation.user(), rank});
                     !faults && spread != spreads.end() && (late || allocation.job->judged)) {
            spread->second.seen.insert(allocation.job);
          }
        };
        if (faults && allocation.fault() == nullptr) continue;
        note(-1, allocation.fault() != nullptr && allocation.fault()->cause == Cause::kArrivalJitter);
        for (const GpuRecord* gpu : allocation.gpus) note(gpu->rank, gpu->late != Origin::kNone);
      }
    }
  }
  std::vector<health::CodeFault> found;
  for (auto one = spreads.rbegin(); one != spreads.rend(); ++one) {
    const auto& [user, rank] = one->first;
    const Spread& spread = one->second;
    const std::size_t fewest = threshold::kFewestFaultyJobs + (rank < 0 ? 1 : 0);
    const bool told = rank < 0 && (user.empty() || (!found.empty() && found.back().user == user));
    if (!told && std::min(spread.at_fault.size(), spread.hosts.size()) >= fewest &&
        as_real(spread.at_fault.size()) >= threshold::kFollowsCode * as_real(spread.seen.size()))
      found.push_back({user, rank, spread.seen.size(), spread.at_fault.size()});
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace nccl_skew::history
