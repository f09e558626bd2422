// When each GPU was throttled, each cgroup ran out of quota, and each RDMA port counted trouble.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "model/segment.h"

namespace nccl_skew {

struct Episode {
  Nanos begin = 0;
  Nanos end = 0;
  double amount = 0;
  std::uint64_t reasons = 0;
  std::uint32_t lowest_mhz = UINT32_MAX;
  std::uint32_t hottest = 0;

  void merge(const Episode& other) {
    *this = {std::min(begin, other.begin),
             std::max(end, other.end),
             amount + other.amount,
             reasons | other.reasons,
             std::min(lowest_mhz, other.lowest_mhz),
             std::max(hottest, other.hottest)};
  }
};

// When something was so. As episodes become many, those close together are joined.
class Episodes {
 public:
  void add(const Episode& episode) {
    constexpr std::size_t kMost = 64;
    append(episode);
    while (all_.size() > kMost) {
      gap_ *= 2;
      for (const Episode& one : std::exchange(all_, {})) append(one);
    }
  }

  // Amounts are in proportion to the overlap.
  std::optional<Episode> during(Stretch time) const {
    std::optional<Episode> sum;
    for (Episode one : all_) {
      const Nanos overlap = std::min(one.end, time.end) - std::max(one.begin, time.begin);
      if (overlap <= 0) continue;
      one.amount *= as_real(overlap) / as_real(one.end - one.begin);
      sum ? sum->merge(one) : void(sum = one);
    }
    return sum;
  }

 private:
  void append(const Episode& episode) {
    !all_.empty() && episode.begin - all_.back().end <= gap_ ? all_.back().merge(episode) : all_.push_back(episode);
  }
  std::vector<Episode> all_;
  Nanos gap_ = kSecond;
};

struct GpuLog {
  Episodes faults;
  Episodes slowed;  // for a milder reason, well below its own best
  std::uint32_t best_mhz = 0;
  double sum_mhz = 0;
  std::uint64_t samples = 0;

  double mean_mhz() const { return sum_mhz / as_real(samples); }
};

struct HostLog {
  Episodes throttled;
  std::map<std::pair<std::string, std::string>, Episodes> counters;  // by port and name
  std::map<std::pair<std::string, std::string>, Episodes> states;    // by port and what it changed to
};

struct HardwareLog {
  std::map<Index, GpuLog> gpus;  // by rank
  std::map<Index, HostLog> hosts;

  void take(const Job& job, const Telemetry& item);
};

}  // namespace nccl_skew
