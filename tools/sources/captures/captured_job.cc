#include "captured_job.h"

#include <filesystem>
#include <map>
#include <set>

#include "sources/inputs/inputs.h"
#include "text/format.h"
#include "util/error.h"

namespace nccl_skew {
namespace {

// A file that is cut short may have lost its base time, which the ranks of a job share.
void lend_base_times(std::vector<Capture>& captures) {
  const auto lender = std::ranges::find_if(captures, [](const Capture& c) { return c.base.has_value(); });
  for (Capture& capture : captures) {
    if (lender != captures.end() && !capture.base && !capture.damage.empty())
      shift_times(capture, lender->base.value_or(0));
  }
}

// The largest group gives the ranks their numbers, if all of them are in it.
void number_by_largest_group(std::vector<Capture>& captures) {
  const Kernel* largest = nullptr;
  for (const Capture& capture : captures) {
    for (const Kernel& kernel : capture.kernels) {
      if (kernel.position >= 0 && (largest == nullptr || kernel.group_size > largest->group_size)) largest = &kernel;
    }
  }
  if (largest == nullptr) return;
  const auto place_in = [&](const Capture& capture) {
    return std::ranges::find_if(capture.kernels,
                                [&](const Kernel& k) { return k.group_id == largest->group_id && k.position >= 0; });
  };
  if (std::ranges::any_of(captures, [&](const Capture& c) { return place_in(c) == c.kernels.end(); })) return;
  for (Capture& capture : captures)
    std::tie(capture.rank, capture.world_size) = std::pair(place_in(capture)->position, largest->group_size);
}

// Other files that do not state a rank are numbered by host and GPU.
void number_ranks(std::vector<Capture>& captures, std::vector<std::string>& warnings) {
  const auto stated = [](const Capture& c) { return c.rank && *c.rank >= 0 && *c.rank < kMaxRanks; };
  if (std::ranges::none_of(captures, stated)) number_by_largest_group(captures);
  if (std::ranges::any_of(captures, stated)) {
    std::erase_if(captures, [&](const Capture& capture) {
      if (!stated(capture))
        warnings.push_back(capture.path + ": left out, since it states no rank and the other files do");
      return !stated(capture);
    });
    return;
  }
  std::map<std::tuple<std::string, std::int64_t, std::int64_t, std::string>, std::vector<Capture*>> gpus;
  for (Capture& capture : captures)
    gpus[{capture.host, capture.device, capture.pid, capture.host.empty() ? capture.path : ""}].push_back(&capture);
  std::int64_t next = 0;
  for (auto& [gpu, windows] : gpus) {
    for (Capture* capture : windows) {
      capture->rank = next;
      // These ranks are ours, and say nothing about the numbers in a group's list.
      for (Kernel& kernel : capture->kernels) kernel.members = nullptr;
    }
    ++next;
  }
  if (gpus.size() > 1) warnings.emplace_back("the files state no ranks, so these are numbered by host and GPU");
}

// Without a host's name, torchrun's placement is assumed if the GPU's number fits it. Else the rank is a host of its
// own.
std::string host_of(const Capture& capture) {
  if (!capture.host.empty()) return capture.host;
  const bool in_order = capture.gpus_on_host > 1 && *capture.rank % capture.gpus_on_host == capture.device;
  return in_order ? fmt::format("host{}", *capture.rank / capture.gpus_on_host)
                  : fmt::format("host-of-rank{}", *capture.rank);
}

// Ranks that profile different steps are minutes apart, and so are TAI and UTC or a host with no time daemon. Returns
// the largest world that the files state.
std::int64_t set_other_runs_aside(std::vector<Capture>& captures, std::vector<std::string>& warnings) {
  constexpr Nanos kFurthestClock = 600 * kSecond;
  constexpr Nanos kMargin = 30 * kSecond;
  std::int64_t world_size = 0;
  std::map<std::int64_t, std::vector<const Capture*>> by_rank;
  for (const Capture& capture : captures) {
    by_rank[*capture.rank].push_back(&capture);
    world_size = std::max({world_size, std::min<std::int64_t>(capture.world_size, kMaxRanks), *capture.rank + 1});
  }
  std::vector<Presence> presences;
  for (const auto& [rank, windows] : by_rank) {
    presences.push_back({host_of(*windows.front()),
                         {wrapping_sub(windows.front()->kernels.front().start, kMargin),
                          wrapping_add(windows.back()->kernels.back().end, kMargin)}});
  }
  const std::vector<bool> strangers = find_other_runs(presences, kFurthestClock);
  std::set<std::int64_t> ranks;
  for (std::size_t i = 0; const auto& [rank, windows] : by_rank) {
    if (strangers[i++]) ranks.insert(rank);
  }
  std::erase_if(captures, [&](const Capture& capture) {
    if (ranks.contains(*capture.rank)) {
      warnings.push_back(
          fmt::format("{}: left out as from another run, since it is dated {}, when most ranks' files have nothing",
                      capture.path, format_utc({capture.kernels.front().start})));
    }
    return ranks.contains(*capture.rank);
  });
  return world_size;
}

class GroupBook {
 public:
  GroupBook(Job& job, const std::vector<Capture>& captures, std::int64_t world_size)
      // Between two ranks there is only one group.
      : job_(job),
        world_size_(world_size),
        groups_unknown_(world_size > 2 && std::ranges::any_of(captures, &Capture::has_subgroups)) {
    for (const Capture& capture : captures)
      descriptions_.insert(capture.descriptions.begin(), capture.descriptions.end());
    for (Index rank = 0; rank < job.ranks.size(); ++rank) indices_[job.ranks[rank].number] = rank;
  }

  void place(PlacedKernel& placed, Index rank) {
    const Kernel& kernel = placed.kernel;
    if (groups_unknown_ && kernel.group.empty() && !kernel.members && kernel.group_size != world_size_) {
      ++without_group_;
      return;
    }
    const auto [at, fresh] = known_.try_emplace({kernel.group, kernel.members}, job_.communicators.size());
    if (fresh) {
      std::vector<std::int64_t> members;
      if (kernel.members) {
        members = *kernel.members;
      } else if (kernel.position >= 0) {
        members.resize(static_cast<std::size_t>(kernel.group_size), -1);
      } else if (kernel.group_size == world_size_ || (kernel.group_size == 0 && kernel.group.empty())) {
        members.resize(static_cast<std::size_t>(world_size_));
        std::iota(members.begin(), members.end(), 0);
      }
      Communicator communicator{hash_of(job_.communicators.size(), 1),
                                kernel.group.empty() ? "all" : "pg " + kernel.group};
      const std::string description = descriptions_[kernel.group].substr(0, 256);
      if (kernel.group_id != 0) {
        communicator = {kernel.group_id, description};
      } else {
        communicator.description = description;
      }
      for (const std::int64_t number : members)
        communicator.members.push_back(value_at(indices_, number).value_or(kNobody));
      job_.communicators.push_back(std::move(communicator));
      unlisted_.push_back(members.empty());
    }
    // A group whose ranks are not listed consists of those who use its name.
    auto& listed = job_.communicators[at->second].members;
    const auto [position, unknown] = positions_.try_emplace({at->second, rank});
    if (unknown) {
      if (!unlisted_[at->second] && kernel.position >= 0 && kernel.position < std::ssize(listed) &&
          listed[static_cast<std::size_t>(kernel.position)] == kNobody)
        listed[static_cast<std::size_t>(kernel.position)] = rank;
      position->second = std::ranges::find(listed, rank) - listed.begin();
      if (unlisted_[at->second]) listed.push_back(rank);
    }
    if (unlisted_[at->second]) placed.kernel.peer = -1;
    if (position->second < std::ssize(listed)) placed.communicator = at->second;
    placed.position = static_cast<std::int32_t>(position->second);
  }

  std::uint64_t without_group() const { return without_group_; }

 private:
  Job& job_;
  std::int64_t world_size_;
  bool groups_unknown_;
  std::uint64_t without_group_ = 0;
  std::map<std::string, std::string> descriptions_;
  std::map<std::int64_t, Index> indices_;
  std::map<std::pair<std::string, RankList>, Index> known_;
  std::map<std::pair<Index, Index>, std::ptrdiff_t> positions_;
  std::vector<bool> unlisted_;
};

}  // namespace

CapturedJob assemble_job(std::vector<Capture> captures, std::vector<std::string>& warnings) {
  CapturedJob out{.left_out = captures.size()};
  lend_base_times(captures);
  number_ranks(captures, warnings);
  // In the program's order, as far as it is known. A graph's kernels share one launch.
  for (Capture& capture : captures) {
    const bool launches = std::ranges::all_of(capture.kernels, [](const Kernel& k) { return k.correlation >= 0; });
    std::ranges::stable_sort(capture.kernels, {},
                             [&](const Kernel& k) { return std::pair(launches ? k.correlation : 0, k.start); });
  }
  std::ranges::stable_sort(captures, {}, [](const Capture& c) { return std::pair(*c.rank, c.kernels.front().start); });

  const std::int64_t world_size = set_other_runs_aside(captures, warnings);
  Job& job = out.job;

  job.id = std::filesystem::absolute(captures.front().path).lexically_normal().parent_path().filename();
  std::map<std::string, Index> hosts;
  std::size_t window = 0;
  const Capture* previous = nullptr;
  for (Capture& capture : captures) {
    const bool same_rank = previous != nullptr && previous->rank == capture.rank;
    if (same_rank && capture.kernels.front().start <= out.kernels.back().back().kernel.start) {
      warnings.push_back(fmt::format("{}: left out, since {} covers the same time of rank {}", capture.path,
                                     previous->path, *capture.rank));
      continue;
    }
    if (previous != nullptr && previous->world_size > 0 && capture.world_size > 0 &&
        previous->world_size != capture.world_size) {
      throw Error("{} and {} are from different jobs: they have {} and {} ranks", previous->path, capture.path,
                  previous->world_size, capture.world_size);
    }
    --out.left_out;
    window = same_rank ? window + 1 : 0;
    if (!same_rank) {
      const auto [host, fresh] = hosts.emplace(host_of(capture), job.hosts.size());
      if (fresh) job.hosts.push_back({.name = host->first, .made_up = capture.host.empty() || capture.made_up_host});
      job.ranks.push_back({.number = *capture.rank,
                           .host = host->second,
                           .process = static_cast<Index>(job.ranks.size()),
                           .pid = capture.pid});
      out.kernels.emplace_back();
    }
    for (Kernel& kernel : capture.kernels)
      out.kernels.back().push_back({.kernel = std::move(kernel), .window = window});
    capture.kernels = std::vector<Kernel>();
    previous = &capture;
  }

  const std::set<std::int64_t> present = to_set(job.ranks, &Rank::number);
  for (std::int64_t number = 0; number < world_size; ++number) {
    if (!present.contains(number)) job.missing_ranks.push_back(number);
  }
  GroupBook groups(job, captures, world_size);
  for (Index rank = 0; rank < job.ranks.size(); ++rank) {
    for (PlacedKernel& placed : out.kernels[rank]) groups.place(placed, rank);
  }
  if (groups.without_group() > 0) {
    warnings.push_back(fmt::format(
        "the groups of {} are unknown, so no verdict rests on them; with Nsight, trace with --trace=cuda,nvtx and "
        "export with --include-json true",
        format_count(groups.without_group(), "NCCL kernel")));
  }
  classify_communicators(job);
  return out;
}

}  // namespace nccl_skew
