#include "match/matcher.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

// A segment is short enough for every clock to be nearly straight in it, and long enough to have evidence.
constexpr Nanos kShortestSegment = 10 * kSecond;
constexpr Nanos kLongestSegment = 60 * kSecond;
constexpr Nanos kPromptSegment = 500 * kMillisecond;
constexpr std::size_t kEnoughVisitsPerRank = 64;
constexpr std::size_t kPromptVisitsPerRank = 16;
constexpr std::size_t kMaxVisits = 1 << 21;

bool earlier(const Operation& a, const Operation& b) {
  const auto key = [](const Operation& op) {
    return std::tuple(op.seen, op.visits.front().rank, op.visits.front().serial);
  };
  return key(a) < key(b);
}

}  // namespace

Matcher::Matcher(const Job& job, const std::vector<RawTime>& origins, Pacing pacing)
    : job_(job), origins_(origins), pacing_(pacing) {}

std::size_t Matcher::expected_visits(const Key& key) const {
  const Communicator& communicator = job_.communicators[key.communicator];
  if (key.sender < 0) return static_cast<std::size_t>(communicator.present);
  const auto traced = [&](std::int32_t position) {
    return communicator.members[static_cast<std::size_t>(position)] != kNobody;
  };
  return traced(key.sender) && traced(key.receiver) ? 2 : 1;
}

void Matcher::take(const Visit& visit) {
  Key key{visit.communicator, visit.function, -1, -1, visit.sequence};
  if (is_message(visit.function)) {
    if (visit.peer < 0 || visit.peer >= std::ssize(job_.communicators[visit.communicator].members)) return;
    const bool send = visit.function == Function::kSend;
    key = {visit.communicator, Function::kSendRecv, send ? visit.position : visit.peer,
           send ? visit.peer : visit.position, visit.sequence};
  }
  const std::size_t expected = expected_visits(key);
  const auto [at, fresh] = pending_.try_emplace(key, Operation{key.communicator, key.function, key.sequence});
  Operation& operation = at->second;
  if (fresh) operation.visits.reserve(std::min<std::size_t>(expected, 1024));
  const Nanos seen = to_nanos(as_real(visit.seen - origins_[job_.ranks[visit.rank].host]));
  operation.seen = fresh ? seen : std::max(operation.seen, seen);
  operation.visits.push_back(visit);
  if (operation.visits.size() < expected) return;
  complete(std::move(operation));
  pending_.erase(at);
}

void Matcher::take(Index process, trace::Transfer transfer) {
  if (process >= transfers_.size()) transfers_.resize(process + 1);
  transfers_[process][transfer.operation].push_back(std::move(transfer));
}

void Matcher::complete(Operation operation) {
  auto& visits = operation.visits;
  const bool message = is_message(visits.front().function);
  std::sort(visits.begin(), visits.end(), [&](const Visit& a, const Visit& b) {
    return message ? a.function < b.function : a.position < b.position;
  });
  const std::size_t members = message ? 2 : job_.communicators[operation.communicator].members.size();
  operation.whole = visits.size() == members && std::none_of(visits.begin(), visits.end(), [](const Visit& v) {
                      return v.flaw == Flaw::kUnfinished;
                    });
  // Other tools' sizes are those of each rank's tensors, which may differ.
  operation.mismatched = !job_.imported && std::any_of(visits.begin(), visits.end(),
                                                       [&](const Visit& v) { return v.bytes != visits.front().bytes; });
  matched_.push_back(std::move(operation));
}

void Matcher::give_up_before(Nanos time) {
  for (auto at = pending_.begin(); at != pending_.end();) {
    if (at->second.seen >= time) {
      ++at;
      continue;
    }
    complete(std::move(at->second));
    at = pending_.erase(at);
  }
}

// How many operations from `begin` make a full segment. 0 when those up to `end` do not.
std::size_t Matcher::segment_length(std::size_t begin, std::size_t end) const {
  std::size_t visits = 0;
  for (std::size_t i = begin; i < end; ++i) {
    const Nanos span = matched_[i].seen - matched_[begin].seen;
    const bool enough = visits >= kEnoughVisitsPerRank * job_.ranks.size();
    if (span >= (enough ? kShortestSegment : kLongestSegment) || visits >= kMaxVisits) return i - begin;
    visits += matched_[i].visits.size();
  }
  return 0;
}

// How many of the settled operations go now.
std::size_t Matcher::ripe_length(std::size_t settled, std::optional<Nanos> read_to) const {
  const std::size_t length = segment_length(0, settled);
  if (length == 0) {
    if (!read_to || !pacing_.prompt || settled == 0) return read_to ? 0 : settled;
    std::size_t visits = 0;
    for (std::size_t i = 0; i < settled; ++i) visits += matched_[i].visits.size();
    const bool enough = visits >= kPromptVisitsPerRank * job_.ranks.size();
    return *read_to - matched_[0].seen >= (enough ? kPromptSegment : kShortestSegment) ? settled : 0;
  }
  // A short tail would be aligned badly, so a segment goes only once half of another follows it.
  const bool tail = settled - length < length / 2 && matched_[settled - 1].seen - matched_[0].seen < kLongestSegment;
  if (!tail) return length;
  return !read_to || pacing_.prompt ? settled : 0;
}

// Pulls in the rest of any kernel that the segment has a part of, so that an all-to-all stays in one piece.
std::size_t Matcher::extend_over_batches(std::size_t length) {
  std::unordered_set<std::uint64_t> batches;
  const auto batch_of = [](const Visit& visit) { return hash_of(visit.rank, visit.batch); };
  const Nanos limit = matched_[length - 1].seen + pacing_.write_lag;
  const auto end =
      std::partition_point(matched_.begin(), matched_.end(), [&](const Operation& op) { return op.seen <= limit; });
  std::size_t from = 0;
  for (int round = 0; round < 3; ++round) {
    for (; from < length; ++from) {
      if (matched_[from].seen < limit - 2 * pacing_.write_lag) continue;
      for (const Visit& visit : matched_[from].visits) batches.insert(batch_of(visit));
    }
    const auto rest =
        std::stable_partition(matched_.begin() + static_cast<std::ptrdiff_t>(length), end, [&](const Operation& op) {
          return batches.contains(batch_of(op.visits.front())) || batches.contains(batch_of(op.visits.back()));
        });
    length = static_cast<std::size_t>(rest - matched_.begin());
  }
  return length;
}

// NCCL connects an algorithm, or a pair of peers, on first use.
void Matcher::mark_first(Operation& operation) {
  const Visit& visit = operation.visits.front();
  const bool message = operation.function == Function::kSendRecv;
  operation.first =
      !job_.imported &&
      (message ? operation.sequence == 0 : kinds_seen_.insert(hash_of(operation.communicator, visit.algorithm)).second);
}

std::optional<Segment> Matcher::next_segment(std::optional<Nanos> read_to) {
  give_up_before(read_to ? *read_to - pacing_.horizon : std::numeric_limits<Nanos>::max());
  const auto unsorted = matched_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  std::sort(unsorted, matched_.end(), earlier);
  std::inplace_merge(matched_.begin(), unsorted, matched_.end(), earlier);
  sorted_ = matched_.size();

  const auto settled = static_cast<std::size_t>(
      std::partition_point(matched_.begin(), matched_.end(),
                           [&](const Operation& op) { return !read_to || op.seen < *read_to - pacing_.write_lag; }) -
      matched_.begin());
  std::size_t length = ripe_length(settled, read_to);
  if (length == 0) return std::nullopt;
  if (length < matched_.size()) length = extend_over_batches(length);

  Segment segment;
  const auto end = matched_.begin() + static_cast<std::ptrdiff_t>(length);
  segment.operations.assign(std::make_move_iterator(matched_.begin()), std::make_move_iterator(end));
  matched_.erase(matched_.begin(), end);
  sorted_ = matched_.size();
  std::sort(segment.operations.begin(), segment.operations.end(), earlier);
  for (Operation& operation : segment.operations) mark_first(operation);
  segment.wires = pair_wires(job_, segment.operations, transfers_);
  return segment;
}

}  // namespace nccl_skew
