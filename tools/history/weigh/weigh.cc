#include "weigh.h"

#include "parts.h"
#include "text/format.h"

namespace nccl_skew::history {

namespace {

using health::Follows;

struct Sighting {
  const Allocation* allocation;
  const GpuRecord* gpu;
};

class Weighing {
 public:
  Weighing(const std::vector<JobRecord>& jobs, const std::map<std::string, Repair>& repairs) : repairs_(repairs) {
    for (const JobRecord& job : jobs) add(job);
    // A GPU takes its record along to another host, and one that was replaced is left behind.
    std::map<std::pair<std::string_view, std::string_view>, const std::vector<Sighting>*> slots;
    for (const auto& [host, allocations] : allocations_) {
      for (const Allocation& allocation : allocations) {
        for (const GpuRecord* gpu : allocation.gpus) {
          auto& sightings =
              gpus_[gpu->uuid.empty() ? fmt::format("{} {} {}", host, gpu->pci,
                                                    gpu->pci.empty() ? gpu->rank - allocation.gpus.front()->rank : 0)
                                      : gpu->uuid];
          sightings.push_back({&allocation, gpu});
          slots[{host, gpu->pci}] = &sightings;
        }
      }
    }
    for (auto& [key, sightings] : gpus_) {
      std::ranges::stable_sort(sightings, {}, [](const Sighting& one) { return one.allocation->job; });
      const GpuRecord& last = *sightings.back().gpu;
      if (last.pci.empty() || slots.at({last.host, last.pci}) == &sightings) installed_.insert(&sightings);
    }
  }

  // Bad parts raise everybody's rates, so those are counted again without the ones that stood out.
  health::Evidence conclude() {
    for (int round = 0; round < 2; ++round) try_all(Rates(allocations_, convicted()));
    health::Evidence evidence{.code_faults = find_code_faults(allocations_, convicted())};
    warn_of_worsening(evidence.code_faults);
    for (const auto& [host, allocations] : allocations_) {
      health::Evidence own{{{.name = host, .job = last_jobs_.at(host)}}};
      // Those that ran beside the last have their say too.
      for (const Allocation& allocation : allocations) {
        if (allocation.job->ended >= allocations.back().job->started)
          own.update({.hosts = {*allocation.host}, .began = allocation.job->started});
      }
      health::TrackRecord& record = own.hosts.front().record = records_[host];
      count(allocations, record);
      if (!record.convicted()) acquit(allocations, evidence.code_faults, record);
      if (const auto repair = repairs_.find(host); repair != repairs_.end()) {
        std::tie(record.repaired, record.repair_note) = std::tie(repair->second.at, repair->second.note);
        record.probation = probation_left(allocations);
      }
      evidence.hosts.push_back(std::move(own.hosts.front()));
    }
    return evidence;
  }

 private:
  void add(const JobRecord& job) {
    std::map<std::string_view, Allocation> own;
    for (const health::HostEvidence& host : job.evidence.hosts) {
      Allocation& allocation = own.try_emplace(host.name, Allocation{&job, &host}).first->second;
      if (allocation.fault() == nullptr && Allocation{&job, &host}.fault() != nullptr)
        allocation.host = &host;  // of two boots
    }
    for (const GpuRecord& gpu : job.gpus) {
      if (const auto allocation = own.find(gpu.host); allocation != own.end()) allocation->second.gpus.push_back(&gpu);
    }
    for (auto& [name, allocation] : own) {
      const std::string& host = allocation.host->name;
      last_jobs_[host] = job.id;
      std::vector<Allocation>& allocations = allocations_[host];
      if (!repairs_.contains(host) || job.started >= repairs_.at(host).at) allocations.push_back(std::move(allocation));
    }
  }

  std::set<std::string> convicted() const {
    std::set<std::string> hosts;
    for (const auto& [host, record] : records_) {
      if (record.convicted()) hosts.insert(host);
    }
    return hosts;
  }

  static bool tells(const Allocation& allocation) { return allocation.job->judged || allocation.fault() != nullptr; }
  // A late launch is the host's doing, whichever GPU it is for.
  static bool is_gpus_fault(const GpuRecord& gpu) {
    return gpu.late != Origin::kNone ? gpu.late != Origin::kHost : gpu.slowness > threshold::kPlainlySlow;
  }

  static std::uint32_t probation_left(const std::vector<Allocation>& allocations) {
    std::uint32_t left = threshold::kProbationJobs;
    for (const Allocation& allocation : allocations) {
      if (left > 0 && tells(allocation)) left = allocation.fault() != nullptr ? threshold::kProbationJobs : left - 1;
    }
    return left;
  }
  bool on_probation(const std::string& host) const {
    return repairs_.contains(host) && probation_left(allocations_.at(host)) > 0;
  }

  static Trial trial_of(const Allocation& allocation, const GpuRecord* late, bool at_fault, double chance,
                        const Rates& rates) {
    return {at_fault, chance, allocation.user(),
            late != nullptr && !rates.has_moved(allocation, *late) ? late->rank : -1};
  }

  void convict(const std::string& host, Conviction conviction, const GpuRecord* gpu, Cause cause) {
    health::TrackRecord& record = records_[host];
    if (record.sure && conviction != Conviction::kSure) return;
    record = {.follows = gpu != nullptr ? Follows::kGpu : Follows::kHost,
              .cause = cause,
              .sure = conviction == Conviction::kSure};
    if (gpu != nullptr) std::tie(record.gpu_uuid, record.gpu_pci) = std::tie(gpu->uuid, gpu->pci);
  }

  void try_all(const Rates& rates) {
    records_.clear();
    std::set<const Allocation*> explained;
    for (const auto& [key, sightings] : gpus_) {
      if (std::ranges::none_of(sightings, [](const Sighting& one) { return is_gpus_fault(*one.gpu); })) continue;
      std::vector<Trial> trials;
      for (const auto& [allocation, gpu] : sightings) {
        if (tells(*allocation))
          trials.push_back(trial_of(*allocation, gpu, is_gpus_fault(*gpu), rates.of_gpu(*allocation, *gpu), rates));
      }
      const GpuRecord& last = *sightings.back().gpu;
      const Conviction conviction = try_part(trials, gpus_.size(), on_probation(last.host));
      if (conviction == Conviction::kNone) continue;
      for (const auto& [allocation, gpu] : sightings) explained.insert(is_gpus_fault(*gpu) ? allocation : nullptr);
      if (installed_.contains(&sightings)) convict(last.host, conviction, &last, Cause::kArrivalJitter);
    }
    for (const auto& [host, allocations] : allocations_) {
      if (std::ranges::none_of(allocations, &Allocation::fault)) continue;
      std::vector<Trial> trials;
      std::vector<Trial> wide;
      Cause cause = Cause::kArrivalJitter;
      for (const Allocation& allocation : allocations) {
        if (!tells(allocation) || explained.contains(&allocation)) continue;
        const auto late =
            std::ranges::find_if(allocation.gpus, [](const GpuRecord* gpu) { return gpu->late != Origin::kNone; });
        trials.push_back(trial_of(allocation, late != allocation.gpus.end() ? *late : nullptr,
                                  allocation.fault() != nullptr, rates.of_host(allocation), rates));
        wide.push_back(
            trial_of(allocation, nullptr, allocation.has_wide_fault(), rates.of_whole_host(allocation), rates));
        if (allocation.fault() != nullptr) cause = allocation.fault()->cause;
      }
      const Conviction conviction = std::max(try_part(trials, allocations_.size(), on_probation(host)),
                                             try_part(wide, allocations_.size(), false));
      if (conviction != Conviction::kNone) convict(host, conviction, nullptr, cause);
    }
  }

  void warn_of_worsening(const std::vector<health::CodeFault>& code_faults) {
    for (const auto& [key, sightings] : gpus_) {
      if (!installed_.contains(&sightings)) continue;
      std::vector<double> slowness;
      for (const auto& [allocation, gpu] : sightings) {
        if (gpu->slowness && !contains(code_faults, allocation->user(), &health::CodeFault::user))
          slowness.push_back(*gpu->slowness);
      }
      const GpuRecord& gpu = *sightings.back().gpu;
      if (const auto rise = find_worsening(slowness)) {
        list_item(records_[gpu.host].worsening,
                  fmt::format("{} at {} is getting worse: it was {} slower than its twins, and is now {}",
                              gpu.uuid.empty() ? "the GPU" : gpu.uuid, gpu.pci,
                              format_share(std::max(rise->first, 0.0)), format_share(rise->second)),
                  "; ");
      }
    }
  }

  static void count(const std::vector<Allocation>& allocations, health::TrackRecord& record) {
    record.jobs_seen = allocations.size();
    for (const Allocation& allocation : allocations) {
      bool at_fault = false;
      for (const health::Fault& fault : allocation.host->faults) {
        if (!fault.counts()) continue;
        at_fault = true;
        record.gpu_hours += fault.gpu_hours;
      }
      record.jobs_at_fault += at_fault ? 1 : 0;
    }
  }

  // Says what its last fault follows instead. A clean job on other GPUs of the host says nothing of a late one.
  static void acquit(const std::vector<Allocation>& allocations, const std::vector<health::CodeFault>& code_faults,
                     health::TrackRecord& record) {
    const auto last = std::find_if(allocations.rbegin(), allocations.rend(), std::mem_fn(&Allocation::fault));
    const GpuRecord* late = nullptr;
    for (const GpuRecord* gpu : last != allocations.rend() ? last->gpus : std::vector<const GpuRecord*>())
      late = gpu->late != Origin::kNone ? gpu : late;
    record.contradicted = std::ranges::any_of(allocations, [&](const Allocation& allocation) {
      return allocation.job->judged && allocation.fault() == nullptr &&
             (late == nullptr || contains(allocation.gpus, late->pci, &GpuRecord::pci));
    });
    if (last == allocations.rend() || last->fault()->cause != Cause::kArrivalJitter) return;
    for (const health::CodeFault& fault : code_faults) {
      if (fault.user == last->user() && (fault.rank < 0 || (late != nullptr && late->rank == fault.rank)))
        record.follows = fault.rank < 0 ? Follows::kUser : Follows::kRank;
    }
  }

  const std::map<std::string, Repair>& repairs_;
  Allocations allocations_;  // since each host's last repair
  std::map<std::string, std::string> last_jobs_;
  std::map<std::string, std::vector<Sighting>> gpus_;
  std::set<const std::vector<Sighting>*> installed_;
  std::map<std::string, health::TrackRecord> records_;
};

// Those of each host's last job.
void add_links(Store& store, const std::vector<JobRecord>& jobs, health::Evidence& evidence) {
  std::map<std::string_view, const health::HostEvidence*> hosts;
  std::set<std::string_view> last_jobs;
  for (const health::HostEvidence& host : evidence.hosts) {
    hosts[host.name] = &host;
    last_jobs.insert(host.job);
  }
  for (const JobRecord& job : jobs) {
    if (!last_jobs.contains(job.id)) continue;
    const auto is_last = [&](const std::string& name) {
      return hosts.contains(name) && hosts.at(name)->job == job.id && hosts.at(name)->at == job.ended;
    };
    const auto repaired_since = [&](const std::string& name) {
      return hosts.contains(name) && hosts.at(name)->record.repaired > job.started;
    };
    for (health::LinkEvidence& link : store.links_of(job)) {
      if ((is_last(link.from_host) || is_last(link.to_host)) && !repaired_since(link.from_host) &&
          !repaired_since(link.to_host))
        evidence.links.push_back(std::move(link));
    }
  }
}

health::Evidence weigh_afresh(Store& store, Window window) {
  if (window.from == Window().from)
    window.from = std::min({store.last_end(), window.to, system_now()}) - threshold::kHistoryWeighed;
  const std::vector<JobRecord> jobs = store.jobs(window, true);
  health::Evidence evidence = weigh(jobs, store.repairs(window.to));
  add_links(store, jobs, evidence);
  return evidence;
}

}  // namespace

health::Evidence weigh(const std::vector<JobRecord>& jobs, const std::map<std::string, Repair>& repairs) {
  return Weighing(jobs, repairs).conclude();
}

health::Evidence weigh(Store& store, Window window) {
  if (window != Window()) return weigh_afresh(store, window);
  return health::decode(store.remember(fmt::format("{} {}", health::kEncoding, NCCL_SKEW_VERSION),
                                       [&] { return health::encode(weigh_afresh(store, window)); }));
}

}  // namespace nccl_skew::history
