#include "segmenter.h"

#include <map>
#include <unordered_map>

#include "model/proof.h"
#include "parallel/pool.h"
#include "parallel/time_weights.h"

namespace nccl_skew {
namespace {

// A segment is short enough for every clock to be nearly straight in it, and long enough to have evidence.
constexpr Nanos kShortestSegment = 10 * kSecond;
constexpr Nanos kLongestSegment = 60 * kSecond;
constexpr Nanos kPromptSegment = 500 * kMillisecond;
constexpr std::size_t kEnoughCallsPerRank = 64;
constexpr std::size_t kPromptCallsPerRank = 16;
constexpr std::size_t kPromptSteps = 3;

}  // namespace

void Segmenter::add(std::vector<Operation> operations, bool batched, bool overlapped) {
  batched_ = batched;
  overlapped_ = overlapped;
  if (operations.empty()) return;
  const auto earlier = [](const Operation& a, const Operation& b) {
    return a.seen != b.seen ? a.seen < b.seen : a.turn() < b.turn();
  };
  std::ranges::sort(operations, earlier);
  const auto added = waiting_.insert(waiting_.end(), std::make_move_iterator(operations.begin()),
                                     std::make_move_iterator(operations.end()));
  std::inplace_merge(std::upper_bound(waiting_.begin(), added, *added, earlier), added, waiting_.end(), earlier);
}

std::size_t Segmenter::count_before(Nanos time) const {
  return static_cast<std::size_t>(std::ranges::lower_bound(waiting_, time, {}, &Operation::seen) - waiting_.begin());
}

Nanos Segmenter::last_before(Nanos time) const {
  const std::size_t count = count_before(time);
  return workers_.most(count == 0 ? kMinTime : waiting_[count - 1].seen);
}

// Less than a step may hold no collective between some hosts, and their clocks would be guessed from one-way messages.
bool Segmenter::holds_whole_steps(Nanos time) const {
  const auto& communicators = shard_.job().communicators;
  std::vector<std::size_t> counts(communicators.size());
  for (const Operation& operation : std::span(waiting_).first(count_before(time))) ++counts[operation.communicator];
  const auto is_short = [&](Index index) {
    return shard_.owns(index) && communicators[index].hosts > 1 && counts[index] < kPromptSteps;
  };
  bool lacking = regulars_ && std::ranges::any_of(*regulars_, is_short);
  for (Index index = 0; !regulars_ && index < counts.size(); ++index) lacking = lacking || is_short(index);
  return !workers_.any(lacking);
}

void Segmenter::note_regulars(const Segment& segment) {
  constexpr std::uint64_t kMetricBytes = 4096;
  std::map<Index, std::size_t> counts;
  for (const Operation& operation : segment.operations) {
    if (synchronises(operation.function) && shard_.job().communicators[operation.communicator].hosts > 1 &&
        !operation.calls.empty() && operation.calls.front().bytes > kMetricBytes)
      ++counts[operation.communicator];
  }
  regulars_.emplace();
  for (const auto& [communicator, count] : counts) {
    if (count > 1) regulars_->push_back(communicator);
  }
}

std::optional<Segmenter::Cut> Segmenter::choose_cut(std::optional<Nanos> read_to, std::size_t steps) const {
  const Nanos first = workers_.least(waiting_.empty() ? kMaxTime : waiting_.front().seen);
  if (first == kMaxTime) return std::nullopt;
  TimeWeights calls;
  for (const Operation& operation : waiting_) {
    if (shard_.owns(operation.communicator)) calls.add(operation.seen, operation.size);
  }
  Nanos settled_to = read_to ? *read_to - pacing_.write_lag : kMaxTime;
  const auto before = calls.before(workers_, {settled_to, read_to.value_or(kMaxTime), kMaxTime});
  // A step takes about a quarter of a call's memory.
  const double load = 1 + as_real(workers_.reduce(steps, std::plus())) / as_real(4 * before[2]);
  const auto most = static_cast<std::uint64_t>(as_real(segment_calls(shard_.job())) / std::min(load, 4.0));
  // When memory is full, stragglers are not waited for. They join a later segment.
  const bool full = read_to && before[1] >= most + most / 4;
  if (full) settled_to = *read_to;
  const std::uint64_t settled = before[full ? 1 : 0];
  if (settled == 0) return std::nullopt;

  const std::size_t ranks = shard_.job().ranks.size();
  const auto reached = calls.reaching(workers_, {kEnoughCallsPerRank * ranks, most}, first, first + kLongestSegment);
  const Nanos natural = std::max(reached[0], first + kShortestSegment);
  const Cut cut{std::min(natural, reached[1]), reached[1] < natural};
  const std::uint64_t length = calls.before(workers_, {cut.time})[0];
  const Cut all{settled_to, cut.crowded};
  // After this long the job is idle or hung, and nothing more is waited for.
  const bool over = !read_to || *read_to - first >= kAfterwards.horizon;
  if (length >= settled) {
    if (over) return all;
    const bool enough = pacing_.prompt && settled >= kPromptCallsPerRank * ranks && holds_whole_steps(settled_to);
    // A cut among several streams loses some edges of the graph, so those must be few.
    const Nanos needed = !enough ? kShortestSegment : overlapped_ ? kShortestSegment / 2 : kPromptSegment;
    return pacing_.prompt && *read_to - first >= needed ? std::optional(all) : std::nullopt;
  }
  // A short tail would be aligned badly, so a segment goes only once a good part of another follows it.
  const bool tail =
      settled - length < length / (cut.crowded ? 5 : 2) && last_before(settled_to) - first < kLongestSegment;
  if (!tail) return cut;
  return over || pacing_.prompt ? std::optional(all) : std::nullopt;
}

// On several streams operations end out of order, and a cut among them would leave holes in their ranks' programs. This
// is the latest time, a little before the cut, at which the fewest are still to come.
Nanos Segmenter::find_lull(Nanos cut) const {
  constexpr Nanos kProbes = 64;
  if (cut == kMaxTime || !workers_.any(overlapped_)) return cut;
  const Nanos first = workers_.least(waiting_.empty() ? kMaxTime : waiting_.front().seen);
  const Nanos last = last_before(cut);
  const Nanos spacing = std::min((last - first) / 3, kShortestSegment / 2) / kProbes;
  if (spacing <= 0 || cut - last > kShortestSegment) return cut;
  const auto probe = [&](Nanos number) { return number == kProbes ? cut : last - (kProbes - number) * spacing; };
  std::unordered_map<Index, std::uint64_t> newest;  // serial, by process
  std::vector<std::int64_t> behind;
  std::int64_t sum = 0;
  std::size_t next = count_before(probe(-kProbes / 2));
  for (Nanos number = 0; number <= kProbes; ++number) {
    for (; next < waiting_.size() && waiting_[next].seen < probe(number); ++next) {
      for (const Call& call : waiting_[next].calls) {
        std::uint64_t& serial =
            newest.try_emplace(shard_.job().ranks[call.rank].process, call.serial - 1).first->second;
        sum += static_cast<std::int64_t>(std::min<std::uint64_t>(std::max(serial, call.serial) - serial, 1 << 16)) - 1;
        serial = std::max(serial, call.serial);
      }
    }
    behind.push_back(sum);
  }
  behind = workers_.reduce(std::move(behind), [](std::vector<std::int64_t> all, const std::vector<std::int64_t>& more) {
    std::ranges::transform(all, more, all.begin(), std::plus());
    return all;
  });
  return probe(behind.rend() - std::min_element(behind.rbegin(), behind.rend()) - 1);
}

// Pulls in the rest of any kernel that the segment has a part of, so that an all-to-all stays in one piece.
std::size_t Segmenter::extend_over_batches(Nanos cut) {
  std::size_t length = count_before(cut);
  if (cut == kMaxTime || !workers_.any(batched_)) return length;
  const Nanos last = last_before(cut);
  const auto end = waiting_.begin() + static_cast<std::ptrdiff_t>(count_before(last + pacing_.write_lag + 1));
  KeyIndex batches;
  const auto batch_of = [](const Call& call) { return hash_of(call.rank, call.batch); };
  const auto begun = [&](const Call& call) { return batches.find(batch_of(call)) != kNobody; };
  std::size_t from = count_before(last - pacing_.write_lag);
  for (int round = 0; round < 3 && workers_.any(from < length); ++round) {
    for (; from < length; ++from) {
      for (const Call& call : waiting_[from].calls) batches.add(batch_of(call));
    }
    const auto rest = waiting_.begin() + static_cast<std::ptrdiff_t>(length);
    const auto pulls = [&](const Operation& operation) { return std::ranges::any_of(operation.calls, begun); };
    Pool<char> pulled;
    for (const Operation& operation : std::span(rest, end)) {
      if (shard_.spans(operation.communicator))
        pulls(operation) ? pulled.add(operation.id(), 1) : pulled.ask(operation.id());
    }
    const auto counts = pulled.settle(workers_, [](std::uint64_t, const auto& marks) { return marks.size(); });
    const auto left = std::stable_partition(rest, end, [&](const Operation& operation) {
      return shard_.spans(operation.communicator) ? counts[pulled.find(operation.id())] > 0 : pulls(operation);
    });
    length = static_cast<std::size_t>(left - waiting_.begin());
  }
  return length;
}

std::optional<Segment> Segmenter::next_segment(std::optional<Nanos> read_to, std::size_t steps) {
  const std::optional<Cut> cut = choose_cut(read_to, steps);
  if (!cut) return std::nullopt;
  const auto end = waiting_.begin() + static_cast<std::ptrdiff_t>(extend_over_batches(find_lull(cut->time)));
  Segment segment{.operations = {std::make_move_iterator(waiting_.begin()), std::make_move_iterator(end)},
                  .crowded = cut->crowded};
  waiting_.erase(waiting_.begin(), end);
  if (pacing_.prompt) note_regulars(segment);
  group_by_communicator(segment);
  return segment;
}

// NCCL connects an algorithm, or a pair of peers, on first use.
void Segmenter::mark_firsts(const Layout& layout) {
  if (!layout.sees().first_operations) return;
  std::vector<char> firsts;
  for (const Operation& operation : layout.operations()) {
    const bool first =
        operation.function == Function::kSendRecv
            ? operation.sequence == 0
            : layout.owns(operation) && kinds_seen_.insert(hash_of(operation.communicator, operation.algorithm)).second;
    firsts.push_back(first ? 1 : 0);
  }
  layout.spread(firsts);
  for (std::size_t i = 0; i < firsts.size(); ++i) layout.operations()[i].first = firsts[i] != 0;
}

}  // namespace nccl_skew
