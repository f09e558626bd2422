#include "job.h"

#include <map>
#include <set>

#include "text/format.h"

namespace nccl_skew {

std::vector<std::int64_t> numbers_of(const Job& job, const std::vector<Index>& ranks) {
  std::vector<std::int64_t> numbers;
  for (const Index rank : ranks) {
    if (rank != kNobody) numbers.push_back(job.ranks[rank].number);
  }
  return numbers;
}

std::set<Index> hosts_with(const Job& job, const std::vector<Index>& ranks) {
  std::set<Index> hosts;
  for (const Index rank : ranks) {
    if (rank != kNobody) hosts.insert(job.ranks[rank].host);
  }
  return hosts;
}

// Every rank of a job makes its communicators in the same order, so the nth of a shape plays the same part for all.
void classify_communicators(Job& job) {
  std::set<std::pair<std::size_t, int>> shapes;         // the sizes and hosts of those that are whole
  std::set<std::tuple<Index, std::size_t, int>> known;  // and who is in them
  for (Communicator& communicator : job.communicators) {
    communicator.present =
        static_cast<int>(std::ssize(communicator.members) - std::ranges::count(communicator.members, kNobody));
    communicator.hosts = static_cast<int>(hosts_with(job, communicator.members).size());
    if (communicator.is_whole()) shapes.emplace(communicator.members.size(), communicator.hosts);
  }
  for (const Communicator& communicator : job.communicators) {
    for (const Index rank : communicator.members) {
      if (!job.missing_ranks.empty() && communicator.is_whole())
        known.emplace(rank, communicator.members.size(), communicator.hosts);
    }
  }

  std::map<std::pair<Index, std::uint64_t>, std::uint64_t> made;
  for (Communicator& communicator : job.communicators) {
    const std::size_t size = communicator.members.size();
    int hosts = communicator.hosts;
    // One that lacks members may span more hosts than it shows. It has the shape that its ranks would otherwise lack.
    const auto first = std::ranges::find_if(communicator.members, [](Index rank) { return rank != kNobody; });
    for (int more = 0;
         first != communicator.members.end() && communicator.present + more <= std::ssize(communicator.members);
         ++more) {
      if (!shapes.contains({size, communicator.hosts + more}) ||
          known.contains({*first, size, communicator.hosts + more}))
        continue;
      hosts += more;
      break;
    }
    const std::uint64_t shape = hash_of(size, static_cast<std::size_t>(hosts));
    for (const Index rank : communicator.members) {
      if (rank != kNobody) communicator.kind = hash_of(shape, made[{rank, shape}]++);
    }
  }
}

bool has_unseen_members(const Job& job) { return !std::ranges::all_of(job.communicators, &Communicator::is_whole); }

std::string describe_unseen(const Job& job) {
  if (job.missing_ranks.empty()) return "ranks of unknown numbers";
  return (job.missing_ranks.size() == 1 ? "rank " : "ranks ") + format_ranges(job.missing_ranks);
}

const char* name_of(Parallelism role) {
  return word_for(role, {"", "data", "tensor", "pipeline", "expert", "context"});
}

std::string communicator_name(const Job& job, Index communicator) {
  const Communicator& found = job.communicators[communicator];
  return found.name.empty() ? format_id(found.id).substr(0, 8) : found.name;
}

std::string describe_communicator(const Job& job, Index communicator) {
  const Communicator& found = job.communicators[communicator];
  std::vector<std::int64_t> numbers = numbers_of(job, found.members);
  std::ranges::sort(numbers);
  const std::int64_t stride = numbers.size() > 2 ? numbers[1] - numbers[0] : 1;
  const auto uneven = [&](std::int64_t a, std::int64_t b) { return b - a != stride; };
  const bool strided = stride > 1 && std::adjacent_find(numbers.begin(), numbers.end(), uneven) == numbers.end();
  const std::string members =
      strided ? fmt::format("{}-{}, stride {}", numbers.front(), numbers.back(), stride) : format_ranges(numbers);
  const std::string name = communicator_name(job, communicator);
  return found.label.empty() || found.label == name ? fmt::format("{} (ranks {})", name, members)
                                                    : fmt::format("{} ({}, ranks {})", found.label, name, members);
}

std::string operation_name(Function function, std::uint64_t sequence) {
  return fmt::format("{}:{}", name_of(function), sequence);
}

std::string describe_ranks(const Job& job, const std::vector<Index>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + format_ranges(numbers_of(job, ranks));
}

std::string describe_rank(const Job& job, Index rank) {
  return fmt::format("rank {} on {}", job.ranks[rank].number, job.host_of(rank).name);
}

}  // namespace nccl_skew
