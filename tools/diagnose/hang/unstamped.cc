#include "unstamped.h"

#include <set>

#include "model/proof.h"
#include "model/report/thresholds.h"

namespace nccl_skew {
namespace {

// Whether its count is where it really stopped. One that fell silent while the others went on has only lost its trace.
bool stopped_at_count(const RankStatus& status, Nanos others_last_call) {
  if (!status.heard || *status.heard + threshold::kGrace < others_last_call) return false;
  return status.complete_from != kMaxTime || *status.heard <= others_last_call + threshold::kGrace;
}

// The numbers that are known not to have finished: the first that a member never called, and any that one is inside.
std::set<std::uint64_t> stuck_numbers(const std::vector<Index>& members, const std::vector<RankStatus>& statuses,
                                      const Series& series) {
  Nanos last_call = kMinTime;
  for (const Index rank : members) {
    if (statuses[rank].unstamped.contains(series))
      last_call = std::max(last_call, statuses[rank].unstamped.at(series).at);
  }
  std::set<std::uint64_t> numbers;
  std::optional<std::uint64_t> lacking;
  for (const Index rank : members) {
    const auto next = stopped_at_count(statuses[rank], last_call) ? next_call(statuses[rank], series) : std::nullopt;
    if (next) lacking = std::min(lacking.value_or(*next), *next);
    for (const Unfinished& entry : statuses[rank].unfinished) {
      if (entry.series == series && entry.started) numbers.insert(entry.sequence);
    }
  }
  if (lacking) numbers.insert(*lacking);
  return numbers;
}

bool is_accounted_for(const RankStatus& status, const Series& series, std::uint64_t sequence) {
  return (status.finished.contains(series) && status.finished.at(series).last.sequence >= sequence) ||
         std::ranges::any_of(status.unfinished,
                             [&](const Unfinished& e) { return e.series == series && e.sequence == sequence; });
}

}  // namespace

std::optional<std::uint64_t> next_call(const RankStatus& status, const Series& series) {
  std::optional<std::uint64_t> next = status.complete_from == kMinTime ? std::optional<std::uint64_t>(0) : std::nullopt;
  const auto called = [&](std::uint64_t sequence) { next = std::max(next.value_or(0), sequence + 1); };
  if (status.finished.contains(series)) called(status.finished.at(series).last.sequence);
  if (status.unstamped.contains(series)) called(status.unstamped.at(series).sequence);
  for (const Unfinished& entry : status.unfinished) {
    if (entry.series == series) called(entry.sequence);
  }
  return next;
}

std::optional<std::vector<RankStatus>> infer_unfinished(const Job& job, const std::vector<RankStatus>& statuses) {
  std::set<Series> all;
  for (const RankStatus& status : statuses) {
    for (const auto& [series, last] : status.unstamped) {
      if (synchronises(std::get<Function>(series))) all.insert(series);
    }
  }
  std::optional<std::vector<RankStatus>> inferred;
  for (const Series& series : all) {
    const Index communicator = std::get<Index>(series);
    std::vector<Index> members = job.communicators[communicator].members;
    std::erase(members, kNobody);
    for (const std::uint64_t sequence : stuck_numbers(members, statuses, series)) {
      for (const Index rank : members) {
        const RankStatus& status = statuses[rank];
        const auto last = status.unstamped.find(series);
        if (last == status.unstamped.end() || last->second.sequence < sequence ||
            is_accounted_for(status, series, sequence))
          continue;
        if (!inferred) inferred = statuses;
        (*inferred)[rank].unfinished.push_back({.series = series,
                                                .sequence = sequence,
                                                .started = true,
                                                .since = last->second.at,
                                                .abandoned = value_at(status.ended, communicator),
                                                .inferred = true});
      }
    }
  }
  return inferred;
}

}  // namespace nccl_skew
