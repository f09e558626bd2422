#include "catalog.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "absentees.h"
#include "nccl_skew/known_settings.h"
#include "sources/inputs/inputs.h"
#include "text/format.h"
#include "util/numbers.h"

namespace nccl_skew {
namespace {

// One rank's word that it is a member of a communicator.
struct Claim {
  std::size_t identity;
  const trace::Communicator* record;
};
using Claims = std::vector<Claim>;

bool has_repeats(const Claims& claims) {
  std::set<std::int32_t> positions;
  return !std::ranges::all_of(claims, [&](const Claim& c) { return positions.insert(c.record->rank).second; });
}

// A file of another run may fill the place of one that is missing. Members make a communicator together, so one
// that made it at another time than its host's others, or at another time and in another job, is no member.
std::vector<Claims> set_other_runs_apart(Claims claims, const std::vector<Identity>& identities) {
  constexpr Nanos kMargin = 300 * kSecond;
  std::vector<Presence> presences;
  std::map<std::pair<std::string, std::int64_t>, std::size_t> attempts;
  for (const Claim& claim : claims) {
    const trace::Process& process = identities[claim.identity].process;
    const Nanos made = claim.record->created_utc.ns;
    presences.push_back({process.host, {wrapping_sub(made, kMargin), wrapping_add(made, kMargin)}});
    ++attempts[{process.job, process.restart}];
  }
  // A host's system clock may be wrong by any amount, so by itself a date proves nothing against a whole host.
  const std::vector<bool> by_host = find_other_runs(presences, kMaxTime);
  const std::vector<bool> by_date = find_other_runs(presences, 0);
  const auto usual = std::ranges::max_element(attempts, {}, [](const auto& attempt) { return attempt.second; })->first;
  std::vector<Claims> separated(1);
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const trace::Process& process = identities[claims[i].identity].process;
    const bool stranger = by_host[i] || (by_date[i] && std::pair(process.job, process.restart) != usual);
    stranger ? separated.push_back({claims[i]}) : separated.front().push_back(claims[i]);
  }
  return separated;
}

// With NCCL_COMM_ID set, restarts and replicas get the same communicator id. They are told apart by their job and
// restart, then by time, and for replicas that start together on one host each, by host.
std::vector<Claims> separate(Claims claims, const std::vector<Identity>& identities) {
  if (!has_repeats(claims)) return set_other_runs_apart(std::move(claims), identities);
  const auto attempt = [&](const Claim& claim) {
    const trace::Process& process = identities[claim.identity].process;
    return std::tuple(process.job, process.restart, claim.record->nodes == 1 ? process.host : "");
  };
  std::ranges::sort(claims, {}, [&](const Claim& one) { return std::pair(attempt(one), one.record->created_utc); });
  std::vector<Claims> separated;
  std::set<std::int32_t> taken;
  for (const Claim& claim : claims) {
    if (separated.empty() || attempt(separated.back().back()) != attempt(claim) || taken.contains(claim.record->rank)) {
      separated.emplace_back();
      taken.clear();
    }
    taken.insert(claim.record->rank);
    separated.back().push_back(claim);
  }
  return separated;
}

class JobBuilder {
 public:
  JobBuilder(const std::vector<Identity>& identities, std::vector<Claims> communicators)
      : identities_(identities), communicators_(std::move(communicators)) {
    // A process numbers its communicators in the order in which it makes them.
    std::ranges::stable_sort(communicators_, {}, [](const Claims& one) { return one.front().record->index; });
  }

  RecordedJob build() {
    add_ranks(number_ranks());
    add_communicators();
    place_origins();
    const Claim& first = communicators_.front().front();
    const trace::Process& process = identities_[first.identity].process;
    out_.label = process.job;
    out_.job.id = process.job.empty() ? format_id(first.record->id).substr(0, 8) : process.job;
    if (process.restart > 0) out_.job.id += fmt::format("-restart{}", process.restart);
    out_.job.settings = process.settings;
    out_.job.submitter = {process.user, process.account, process.partition, process.pod_namespace};
    out_.job.started = first.record->created_utc;
    return std::move(out_);
  }

 private:
  using Device = std::pair<std::size_t, std::uint32_t>;  // a process and its GPU
  using Numbers = std::map<Device, std::int64_t>;

  static bool unique(const Numbers& numbers) {
    std::set<std::int64_t> seen;
    return std::ranges::all_of(numbers, [&](const auto& n) { return n.second >= 0 && seen.insert(n.second).second; });
  }

  // The launcher's numbers where those are unique, else those of a communicator that spans all, else by host and GPU.
  Numbers number_ranks() {
    Numbers numbers;
    for (const Claims& claims : communicators_) {
      for (const Claim& claim : claims) {
        numbers[{claim.identity, claim.record->gpu}] = identities_[claim.identity].process.launcher_rank;
        expected_ = std::max<std::int64_t>(expected_, claim.record->size);
      }
    }
    if (unique(numbers)) return numbers;
    for (const Claims& claims : communicators_) {
      Numbers spanned;
      for (const Claim& claim : claims) spanned[{claim.identity, claim.record->gpu}] = claim.record->rank;
      if (spanned.size() == numbers.size()) return spanned;
    }
    std::map<std::tuple<std::string, std::string, Device>, std::int64_t*> order;
    for (auto& [device, number] : numbers)
      order[{identities_[device.first].process.host, gpu_of(device).pci, device}] = &number;
    std::int64_t next = 0;
    for (const auto& [key, number] : order) *number = next++;
    expected_ = 0;  // these numbers are ours, so a hole in them would mean nothing
    return numbers;
  }

  trace::Gpu gpu_of(const Device& device) const {
    return value_at(identities_[device.first].gpus, device.second).value_or(trace::Gpu{});
  }

  void add_ranks(const Numbers& numbers) {
    std::map<std::int64_t, Device> ordered;
    for (const auto& [device, number] : numbers) ordered[number] = device;
    std::map<std::pair<std::string, std::string>, Index> hosts;
    std::map<std::string, int> namesakes;
    Job& job = out_.job;
    for (const auto& [number, device] : ordered) {
      const trace::Process& process = identities_[device.first].process;
      const auto [host, new_host] = hosts.emplace(std::pair(process.host, process.boot), job.hosts.size());
      if (new_host) {
        const int count = ++namesakes[process.host];
        job.hosts.push_back({count == 1 ? process.host : fmt::format("{}#{}", process.host, count)});
      }
      const auto [stream, new_stream] = streams_.emplace(device.first, out_.streams.size());
      if (new_stream) out_.streams.push_back({identities_[device.first].stream, host->second, process.pid});
      out_.streams[stream->second].ranks[device.second] = static_cast<Index>(job.ranks.size());
      const trace::Gpu gpu = gpu_of(device);
      job.ranks.push_back({number, host->second, stream->second, process.pid, gpu.uuid, gpu.pci,
                           std::clamp<Nanos>(gpu.tick_ns, 0, kSecond), process.nccl_version, process.external_net,
                           identities_[device.first].stream});
    }
    if (std::ssize(ordered) >= expected_) return;
    for (std::int64_t number = 0; number < expected_; ++number) {
      if (!ordered.contains(number)) job.missing_ranks.push_back(number);
    }
  }

  void add_communicators() {
    for (const Claims& claims : communicators_) {
      const trace::Communicator& first = *claims.front().record;
      Communicator communicator{first.id, first.name,
                                std::vector<Index>(static_cast<std::size_t>(first.size), kNobody)};
      communicator.forming = first.index >= Identity::kFormingIndex;
      for (const Claim& claim : claims) {
        Stream& stream = out_.streams[streams_.at(claim.identity)];
        const Index rank = stream.ranks.at(claim.record->gpu);
        communicator.members[static_cast<std::size_t>(claim.record->rank)] = rank;
        stream.memberships[claim.record->index] = {
            static_cast<Index>(out_.job.communicators.size()), rank, claim.record->rank,
            communicator.forming ? claim.record->created : RawTime{},
            value_at(identities_[claim.identity].gave_up, claim.record->index).value_or(RawTime{})};
      }
      out_.job.communicators.push_back(std::move(communicator));
    }
    place_absentees(out_.job);
    classify_communicators(out_.job);
  }

  // Members make a communicator at about the same moment, whatever their clocks say.
  void place_origins() {
    const auto origin = [&](const Claim& claim) -> RawTime& {
      return out_.job.hosts[out_.streams[streams_.at(claim.identity)].host].origin;
    };
    const Claim& first = communicators_.front().front();
    origin(first) = first.record->created;
    for (bool progress = true; std::exchange(progress, false);) {
      for (const Claims& claims : communicators_) {
        const auto placed = std::ranges::find_if(claims, [&](const Claim& c) { return bool(origin(c)); });
        if (placed == claims.end()) continue;
        const Nanos made = placed->record->created - origin(*placed);
        for (const Claim& claim : claims) {
          if (!origin(claim)) progress = bool(origin(claim) = claim.record->created - made) || progress;
        }
      }
    }
  }

  const std::vector<Identity>& identities_;
  std::vector<Claims> communicators_;
  std::map<std::size_t, Index> streams_;
  std::int64_t expected_ = 0;
  RecordedJob out_;
};

}  // namespace

std::int32_t Identity::size_claimed(const trace::Record& record) {
  const auto* made = std::get_if<trace::Communicator>(&record);
  const auto* meeting = std::get_if<trace::Rendezvous>(&record);
  return made != nullptr ? made->size : meeting != nullptr ? meeting->size : 0;
}

bool Identity::take(const trace::Record& record) {
  if (const auto* own = std::get_if<trace::Process>(&record)) {
    process = *own;
    std::erase_if(process.settings, [](const trace::Setting& setting) { return !is_known_setting(setting.name); });
  }
  if (const auto* gpu = std::get_if<trace::Gpu>(&record)) gpus[gpu->index] = *gpu;
  const auto add = [&](const trace::Communicator& made) {
    return made.rank >= 0 && made.rank < made.size && made.size <= kMaxRanks &&
           communicators.insert_or_assign(made.index, made).second;
  };
  if (const auto* made = std::get_if<trace::Communicator>(&record)) return made->index < kFormingIndex && add(*made);
  const auto* meeting = std::get_if<trace::Rendezvous>(&record);
  if (meeting == nullptr) return false;
  const std::uint32_t index = meeting->index | kFormingIndex;
  if (meeting->met) return communicators.erase(index) > 0;
  const bool failed = meeting->failed && gave_up.emplace(index, meeting->failed).second;
  return add({index, meeting->id, "", meeting->rank, meeting->size, 0, meeting->gpu, meeting->began,
              meeting->began_utc}) ||
         failed;
}

std::vector<RecordedJob> catalog_jobs(const std::vector<Identity>& identities) {
  std::map<std::pair<std::uint64_t, std::int32_t>, Claims> by_id;
  for (std::size_t i = 0; i < identities.size(); ++i) {
    for (const auto& [index, record] : identities[i].communicators)
      by_id[{record.id, record.size}].push_back({i, &record});
  }

  std::vector<Claims> communicators;
  DisjointSets connected(identities.size());
  for (auto& [id, all] : by_id) {
    for (Claims& claims : separate(std::move(all), identities)) {
      std::ranges::sort(claims, {}, [](const Claim& one) { return one.record->rank; });
      for (const Claim& claim : claims) connected.join(claim.identity, claims.front().identity);
      communicators.push_back(std::move(claims));
    }
  }
  std::map<std::uint32_t, std::vector<Claims>> by_job;
  for (Claims& claims : communicators) by_job[connected.find(claims.front().identity)].push_back(std::move(claims));

  std::vector<RecordedJob> jobs;
  jobs.reserve(by_job.size());
  for (auto& [first, own] : by_job) jobs.push_back(JobBuilder(identities, std::move(own)).build());
  // Oldest first while naming, so that a job's id does not change when another joins the folder.
  std::ranges::stable_sort(jobs, {}, [](const RecordedJob& one) { return one.job.started; });
  std::map<std::string, int> uses;
  for (RecordedJob& recorded : jobs) {
    if (const int use = ++uses[recorded.job.id]; use > 1) recorded.job.id += fmt::format("-{}", use);
  }
  std::ranges::reverse(jobs);
  return jobs;
}

}  // namespace nccl_skew
