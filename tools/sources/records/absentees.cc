#include "absentees.h"

#include <algorithm>

#include "util/numbers.h"

namespace nccl_skew {
namespace {

// A split is numbered as its parent is, and a job often makes several communicators of the same ranks.
const Communicator* only_like(const Job& job, const Communicator& forming) {
  const Communicator* found = nullptr;
  for (const Communicator& made : job.communicators) {
    const auto agrees = [](Index came, Index member) { return came == kNobody || came == member; };
    if (made.forming || !std::ranges::equal(forming.members, made.members, agrees)) continue;
    if (found != nullptr && found->members != made.members) return nullptr;
    found = &made;
  }
  return found;
}

// Frameworks lay groups out with a stride.
std::vector<std::int64_t> numbers_of_absentees(const Job& job, const Communicator& forming) {
  std::vector<std::pair<std::int64_t, std::int64_t>> came;  // places and numbers
  std::vector<std::int64_t> absent;
  for (std::int64_t place = 0; const Index rank : forming.members) {
    rank == kNobody ? absent.push_back(place) : void(came.emplace_back(place, job.ranks[rank].number));
    ++place;
  }
  const std::int64_t world = std::ssize(job.ranks) + std::ssize(job.missing_ranks);
  const auto [place, number] = came.front();
  if (came.size() == 1 && (std::ssize(forming.members) != world || place != number)) return {};
  const std::int64_t stride = came.size() > 1 ? (came[1].second - number) / (came[1].first - place) : 1;
  if (stride < 1 || stride > world) return {};
  const auto number_at = [&, first = came.front()](std::int64_t at) {
    return wrapping_add(first.second, stride * (at - first.first));
  };
  if (number_at(0) < 0 || std::ranges::any_of(came, [&](const auto& c) { return number_at(c.first) != c.second; }))
    return {};
  std::ranges::transform(absent, absent.begin(), number_at);
  return absent;
}

}  // namespace

void place_absentees(Job& job) {
  for (Communicator& forming : job.communicators) {
    if (!forming.forming) continue;
    if (const Communicator* like = only_like(job, forming)) {
      forming.members = like->members;
      continue;
    }
    const std::vector<std::int64_t> numbers = numbers_of_absentees(job, forming);
    for (auto number = numbers.begin(); Index & member : forming.members) {
      if (member != kNobody || number == numbers.end()) continue;
      const auto rank = std::ranges::lower_bound(job.ranks, *number, {}, &Rank::number);
      if (rank != job.ranks.end() && rank->number == *number) member = static_cast<Index>(rank - job.ranks.begin());
      ++number;
    }
  }
  for (Communicator& forming : job.communicators) {
    if (forming.forming) forming.absent = numbers_of_absentees(job, forming);
  }
}

}  // namespace nccl_skew
