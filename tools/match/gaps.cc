#include "gaps.h"

namespace nccl_skew {

void Gaps::take(const UnstampedCalls& calls) {
  const RawTime origin = origins_[shard_.job().ranks[calls.rank].host];
  const trace::Tally& tally = calls.tally;
  outgoing_[shard_.owner_of(calls.communicator)].push_back(
      {calls.communicator,
       tally.function,
       tally.sequence,
       tally.sequence + tally.calls,
       calls.rank,
       {to_nanos(as_real(tally.begin - origin)), to_nanos(as_real(tally.end - origin))}});
}

// Returns how many of them are new.
std::uint64_t Gaps::add(Ranges& ranges, std::uint64_t first, std::uint64_t end) {
  constexpr std::size_t kMostRanges = 4096;
  auto at = ranges.upper_bound(first);
  if (at != ranges.begin() && std::prev(at)->second >= first) --at;
  std::uint64_t known = 0;
  for (; at != ranges.end() && at->first <= end; at = ranges.erase(at)) {
    known += at->second - at->first;
    first = std::min(first, at->first);
    end = std::max(end, at->second);
  }
  ranges[first] = end;
  if (ranges.size() > kMostRanges) ranges.erase(ranges.begin());
  return end - first - known;
}

void Gaps::settle() {
  std::vector<Run> runs =
      shard_.workers().route(std::exchange(outgoing_, std::vector<std::vector<Run>>(outgoing_.size())));
  std::ranges::sort(runs, {},
                    [](const Run& r) { return std::tie(r.communicator, r.function, r.first, r.rank, r.end); });
  for (const Run& run : runs) {
    if (const std::uint64_t calls = add(known_[{run.communicator, run.function}], run.first, run.end))
      new_.push_back({run.communicator, calls, run.time});
  }
}

bool Gaps::holds(Index communicator, Function function, std::uint64_t sequence) const {
  const auto ranges = known_.find({communicator, function});
  if (ranges == known_.end()) return false;
  const auto after = ranges->second.upper_bound(sequence);
  return after != ranges->second.begin() && std::prev(after)->second > sequence;
}

}  // namespace nccl_skew
