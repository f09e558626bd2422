// How often each user's jobs are at fault on other hosts. That is the chance that a sound part is at fault in one of
// them.
#pragma once

#include <set>
#include <span>

#include "history/store/store.h"

namespace nccl_skew::history {

// One host's part in one job.
struct Allocation {
  const JobRecord* job = nullptr;
  const health::HostEvidence* host = nullptr;
  std::vector<const GpuRecord*> gpus;

  // The costliest that may follow the host, apart from its clock. Null if there is none.
  const health::Fault* fault() const;
  // One that is not a single late rank's. Those are far rarer.
  bool has_wide_fault() const;
  const std::string& user() const { return job->submitter.name(); }
};
// Each host's, the oldest first.
using Allocations = std::map<std::string, std::vector<Allocation>>;

class Rates {
 public:
  // `suspects` are left out.
  Rates(const Allocations& allocations, const std::set<std::string>& suspects);

  // Each leaves out the allocation's own host.
  double of_gpu(const Allocation& allocation, const GpuRecord& gpu) const;
  double of_host(const Allocation& allocation) const;
  double of_whole_host(const Allocation& allocation) const { return rate(allocation, kWholeHost); }
  // Whether that user's rank has run on any other host.
  bool has_moved(const Allocation& allocation, const GpuRecord& gpu) const {
    return elsewhere(allocation, gpu.rank).seen > 0;
  }

 private:
  static constexpr std::int64_t kAnyGpu = -1;
  static constexpr std::int64_t kAnyHost = -2;
  static constexpr std::int64_t kWholeHost = -3;
  struct Tally {
    double seen = 0;
    double at_fault = 0;
  };
  using Tallies = std::map<std::pair<std::string_view, std::int64_t>, Tally>;  // by user, and rank or one of those
  static void count(const std::vector<Allocation>& allocations, Tallies& tallies);
  Tally elsewhere(const Allocation& allocation, std::int64_t subject) const;
  double rate(const Allocation& allocation, std::int64_t subject) const;

  const Allocations& allocations_;
  const std::set<std::string> suspects_;
  Tallies all_;
  mutable std::map<std::string, Tallies> by_host_;
};

// Apart from what the `convicted` hosts explain.
std::vector<health::CodeFault> find_code_faults(const Allocations& allocations, const std::set<std::string>& convicted);

}  // namespace nccl_skew::history
