#include "match/dealer.h"

#include "team/pool.h"
#include "team/time_weights.h"

namespace nccl_skew {
namespace {

// A segment is short enough for every clock to be nearly straight in it, and long enough to have evidence.
constexpr Nanos kShortestSegment = 10 * kSecond;
constexpr Nanos kLongestSegment = 60 * kSecond;
constexpr Nanos kPromptSegment = 500 * kMillisecond;
constexpr std::size_t kEnoughVisitsPerRank = 64;
constexpr std::size_t kPromptVisitsPerRank = 16;

}  // namespace

void Dealer::add(std::vector<Operation> operations, bool batched) {
  batched_ = batched;
  if (operations.empty()) return;
  const auto earlier = [](const Operation& a, const Operation& b) {
    return a.seen != b.seen ? a.seen < b.seen : a.turn() < b.turn();
  };
  std::ranges::sort(operations, earlier);
  const auto added = waiting_.insert(waiting_.end(), std::make_move_iterator(operations.begin()),
                                     std::make_move_iterator(operations.end()));
  std::inplace_merge(std::upper_bound(waiting_.begin(), added, *added, earlier), added, waiting_.end(), earlier);
}

std::size_t Dealer::count_before(Nanos time) const {
  return static_cast<std::size_t>(std::ranges::lower_bound(waiting_, time, {}, &Operation::seen) - waiting_.begin());
}

Nanos Dealer::last_before(Nanos time) const {
  const std::size_t count = count_before(time);
  return team_.most(count == 0 ? kMinTime : waiting_[count - 1].seen);
}

std::optional<Dealer::Cut> Dealer::choose_cut(std::optional<Nanos> read_to, std::size_t steps) const {
  const Nanos first = team_.least(waiting_.empty() ? kMaxTime : waiting_.front().seen);
  if (first == kMaxTime) return std::nullopt;
  TimeWeights visits;
  for (const Operation& operation : waiting_) {
    if (shard_.stewards(operation.communicator)) visits.add(operation.seen, operation.size);
  }
  Nanos settled_to = read_to ? *read_to - pacing_.write_lag : kMaxTime;
  const auto before = visits.before(team_, {settled_to, read_to.value_or(kMaxTime), kMaxTime});
  // A step takes about a quarter of a visit's memory.
  const double load = 1 + as_real(team_.reduce(steps, std::plus())) / as_real(4 * before[2]);
  const auto most = static_cast<std::uint64_t>(as_real(segment_visits(shard_.job())) / std::min(load, 4.0));
  // When memory is full, stragglers are not waited for. They join a later segment.
  const bool full = read_to && before[1] >= most + most / 4;
  if (full) settled_to = *read_to;
  const std::uint64_t settled = before[full ? 1 : 0];
  if (settled == 0) return std::nullopt;

  const std::size_t ranks = shard_.job().ranks.size();
  const auto reached = visits.reaching(team_, {kEnoughVisitsPerRank * ranks, most}, first, first + kLongestSegment);
  const Nanos natural = std::max(reached[0], first + kShortestSegment);
  const Cut cut{std::min(natural, reached[1]), reached[1] < natural};
  const std::uint64_t length = visits.before(team_, {cut.time})[0];
  const Cut all{settled_to, cut.crowded};
  // After this long the job is idle or hung, and nothing more is waited for.
  const bool over = !read_to || *read_to - first >= kAfterwards.horizon;
  if (length >= settled) {
    if (over) return all;
    const Nanos needed = settled >= kPromptVisitsPerRank * ranks ? kPromptSegment : kShortestSegment;
    return pacing_.prompt && *read_to - first >= needed ? std::optional(all) : std::nullopt;
  }
  // A short tail would be aligned badly, so a segment goes only once a good part of another follows it.
  const bool tail =
      settled - length < length / (cut.crowded ? 5 : 2) && last_before(settled_to) - first < kLongestSegment;
  if (!tail) return cut;
  return over || pacing_.prompt ? std::optional(all) : std::nullopt;
}

// Pulls in the rest of any kernel that the segment has a part of, so that an all-to-all stays in one piece.
std::size_t Dealer::extend_over_batches(Nanos cut) {
  std::size_t length = count_before(cut);
  if (cut == kMaxTime || !team_.any(batched_)) return length;
  const Nanos last = last_before(cut);
  const auto end = waiting_.begin() + static_cast<std::ptrdiff_t>(count_before(last + pacing_.write_lag + 1));
  KeyIndex batches;
  const auto batch_of = [](const Visit& visit) { return hash_of(visit.rank, visit.batch); };
  const auto begun = [&](const Visit& visit) { return batches.find(batch_of(visit)) != kNobody; };
  std::size_t from = count_before(last - pacing_.write_lag);
  for (int round = 0; round < 3 && team_.any(from < length); ++round) {
    for (; from < length; ++from) {
      for (const Visit& visit : waiting_[from].visits) batches.add(batch_of(visit));
    }
    const auto rest = waiting_.begin() + static_cast<std::ptrdiff_t>(length);
    const auto pulls = [&](const Operation& operation) { return std::ranges::any_of(operation.visits, begun); };
    Pool<char> pulled;
    for (const Operation& operation : std::span(rest, end)) {
      if (shard_.spans(operation.communicator))
        pulls(operation) ? pulled.add(operation.id(), 1) : pulled.ask(operation.id());
    }
    const auto counts = pulled.settle(team_, [](std::uint64_t, const auto& marks) { return marks.size(); });
    const auto left = std::stable_partition(rest, end, [&](const Operation& operation) {
      return shard_.spans(operation.communicator) ? counts[pulled.find(operation.id())] > 0 : pulls(operation);
    });
    length = static_cast<std::size_t>(left - waiting_.begin());
  }
  return length;
}

std::optional<Segment> Dealer::next_segment(std::optional<Nanos> read_to, std::size_t steps) {
  const std::optional<Cut> cut = choose_cut(read_to, steps);
  if (!cut) return std::nullopt;
  const auto end = waiting_.begin() + static_cast<std::ptrdiff_t>(extend_over_batches(cut->time));
  Segment segment{.operations = {std::make_move_iterator(waiting_.begin()), std::make_move_iterator(end)},
                  .crowded = cut->crowded};
  waiting_.erase(waiting_.begin(), end);
  group_by_communicator(segment);
  return segment;
}

// NCCL connects an algorithm, or a pair of peers, on first use.
void Dealer::mark_firsts(const Layout& layout) {
  if (layout.job().imported) return;
  std::vector<char> firsts;
  for (const Operation& operation : layout.operations()) {
    const bool first = operation.function == Function::kSendRecv
                           ? operation.sequence == 0
                           : layout.stewards(operation) &&
                                 kinds_seen_.insert(hash_of(operation.communicator, operation.algorithm)).second;
    firsts.push_back(first ? 1 : 0);
  }
  layout.spread(firsts);
  for (std::size_t i = 0; i < firsts.size(); ++i) layout.operations()[i].first = firsts[i] != 0;
}

}  // namespace nccl_skew
