#include "regroup.h"

namespace nccl_skew::collect {
namespace {

bool has_same_ranks(const RecordedJob& a, const RecordedJob& b) {
  const auto alike = [](const Stream& x, const Stream& y) {
    return x.id == y.id && x.host == y.host && x.ranks == y.ranks;
  };
  return std::ranges::equal(a.streams, b.streams, alike) && a.job.missing_ranks == b.job.missing_ranks &&
         std::ranges::equal(a.job.ranks, b.job.ranks, {}, &Rank::number, &Rank::number);
}

// Ids can repeat, so a communicator is known by its members' own numbers for it. kNobody for a new one.
std::optional<std::vector<Index>> find_places(const RecordedJob& running, const RecordedJob& newer) {
  std::vector<Index> places(newer.job.communicators.size(), kNobody);
  std::vector<Index> holders(running.job.communicators.size(), kNobody);
  for (std::size_t i = 0; i < newer.streams.size(); ++i) {
    for (const auto& [own, membership] : newer.streams[i].memberships) {
      const auto known = running.streams[i].memberships.find(own);
      if (own >= Identity::kFormingIndex || known == running.streams[i].memberships.end()) continue;
      Index& place = places[membership.communicator];
      Index& holder = holders[known->second.communicator];
      if (place == kNobody && holder == kNobody)
        std::tie(place, holder) = std::tie(known->second.communicator, membership.communicator);
      if (place != known->second.communicator) return std::nullopt;
    }
  }
  return places;
}

// A member's word may have come late, or have been forgotten since.
bool add_members(Communicator& known, const Communicator& newer) {
  if (known.members.size() != newer.members.size()) return false;
  for (std::size_t i = 0; i < known.members.size(); ++i) {
    if (known.members[i] == kNobody) known.members[i] = newer.members[i];
    if (newer.members[i] != kNobody && newer.members[i] != known.members[i]) return false;
  }
  return true;
}

}  // namespace

std::optional<RecordedJob> renumber_as(const RecordedJob& running, RecordedJob newer) {
  std::vector<Communicator> all = running.job.communicators;
  std::erase_if(all, std::mem_fn(&Communicator::forming));
  if (all.empty() || all.size() > 2 * newer.job.communicators.size() || !has_same_ranks(running, newer))
    return std::nullopt;
  std::optional<std::vector<Index>> places = find_places(running, newer);
  if (!places) return std::nullopt;
  for (std::size_t index = 0; index < places->size(); ++index) {
    Index& place = (*places)[index];
    if (place != kNobody && !add_members(all[place], newer.job.communicators[index])) return std::nullopt;
    if (place != kNobody) continue;
    place = static_cast<Index>(all.size());
    all.push_back(std::move(newer.job.communicators[index]));
  }
  for (Stream& stream : newer.streams) {
    for (auto& [own, membership] : stream.memberships) membership.communicator = (*places)[membership.communicator];
  }
  newer.job.communicators = std::move(all);
  classify_communicators(newer.job);
  return newer;
}

}  // namespace nccl_skew::collect
