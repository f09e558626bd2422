#include "match/matcher.h"

#include <ranges>
#include <utility>

namespace nccl_skew {

Matcher::Matcher(const Shard& shard, const std::vector<RawTime>& origins)
    : shard_(shard),
      job_(shard.job()),
      origins_(origins),
      ended_(job_.ranks.size()),
      ended_in_(job_.communicators.size()),
      wiring_(job_) {}

void Matcher::Roll::merge(const Roll& more) {
  size += more.size;
  ended += more.ended;
  seen = std::max(seen, more.seen);
  least_bytes = std::min(least_bytes, more.least_bytes);
  most_bytes = std::max(most_bytes, more.most_bytes);
  unfinished = unfinished || more.unfinished;
  if (more.order < order)
    std::tie(algorithm, order, rank, serial) = std::tie(more.algorithm, more.order, more.rank, more.serial);
}

Matcher::Pending& Matcher::pending_of(const Key& key) {
  const auto [place, fresh] = index_.add(key.hash());
  return fresh ? pending_.emplace_back(Pending{key}) : pending_[place];
}

void Matcher::make_room(std::vector<Visit>& visits, std::size_t expected) {
  // One rank's word alone does not make room for thousands.
  constexpr std::size_t kFew = 16;
  const auto spare = spare_.find(expected);
  if (!visits.empty() || spare == spare_.end() || spare->second.empty())
    return visits.reserve(visits.empty() ? std::min(expected, kFew) : expected);
  visits = std::move(spare->second.back());
  spare->second.pop_back();
  if (!spare->second.empty()) spare->second.back().data()->prefetch(Visit::kAll, hint);
}

void Matcher::recycle(Segment& segment) {
  spare_.clear();
  for (Operation& operation : std::views::reverse(segment.operations)) {
    operation.visits.clear();
    if (operation.visits.capacity() > 0) spare_[operation.visits.capacity()].push_back(std::move(operation.visits));
  }
}

void Matcher::take(const Visit& visit) {
  Key key{visit.communicator, visit.function, -1, -1, visit.sequence};
  std::size_t expected = shard_.members_here(visit.communicator);
  if (is_message(visit.function)) {
    if (visit.peer < 0 || visit.peer >= std::ssize(job_.communicators[visit.communicator].members)) return;
    const bool send = visit.function == Function::kSend;
    key = {visit.communicator, Function::kSendRecv, send ? visit.position : visit.peer,
           send ? visit.peer : visit.position, visit.sequence};
    expected = 2;
  }
  Pending& pending = pending_of(key);
  if (pending.visits.size() == pending.visits.capacity()) make_room(pending.visits, expected);
  pending.visits.push_back(visit);
  // The next rank is read next, and its visit goes beside this one.
  if (pending.visits.size() < pending.visits.capacity())
    std::to_address(pending.visits.end())->prefetch(Visit::kAll, hint);
  pending.unsorted = pending.unsorted || visit.order() < pending.last_order;
  pending.last_order = visit.order();
  batched_ = batched_ || visit.serial != visit.batch;
  if (visit.usable()) {
    overlapped_ = overlapped_ || (visit.rank == last_.rank && visit.batch != last_.batch &&
                                  (visit.batch < last_.batch) != (visit.stop < last_.stop));
    last_ = {visit.rank, visit.batch, visit.stop};
  }
  pending.roll.merge({1, 0, to_nanos(as_real(visit.seen - origins_[job_.ranks[visit.rank].host])), visit.bytes,
                      visit.bytes, visit.flaw == Flaw::kUnfinished, visit.algorithm, visit.order(), visit.rank,
                      visit.serial});
}

void Matcher::note_ended() {
  const std::vector<Index> ranks = shard_.team().to_all(std::exchange(just_ended_, {}));
  if (ranks.empty()) return;
  for (const Index rank : ranks) ended_[rank] = true;
  for (Index index = 0; index < ended_in_.size(); ++index) {
    ended_in_[index] = static_cast<std::size_t>(std::ranges::count_if(
        job_.communicators[index].members, [&](Index rank) { return rank != kNobody && ended_[rank]; }));
  }
}

// The visits that can be counted on: those of ranks whose traces go on.
std::size_t Matcher::awaited(const Key& key) const {
  const Communicator& communicator = job_.communicators[key.communicator];
  if (key.sender < 0) return static_cast<std::size_t>(communicator.present) - ended_in_[key.communicator];
  const auto goes_on = [&](std::int32_t position) -> std::size_t {
    const Index rank = communicator.members[static_cast<std::size_t>(position)];
    return rank != kNobody && !ended_[rank] ? 1 : 0;
  };
  return goes_on(key.sender) + goes_on(key.receiver);
}

Operation Matcher::finish(Pending& pending, const Roll& roll) const {
  const Key& key = pending.key;
  pending.settled = true;
  const std::size_t members = key.sender < 0 ? job_.communicators[key.communicator].members.size() : 2;
  Operation operation{.communicator = key.communicator,
                      .function = key.function,
                      .sequence = key.sequence,
                      .visits = std::move(pending.visits),
                      .seen = roll.seen,
                      .whole = roll.size == members && !roll.unfinished,
                      // Other tools' sizes are those of each rank's tensors, which may differ.
                      .mismatched = !job_.imported && roll.least_bytes != roll.most_bytes,
                      .size = roll.size,
                      .first_rank = roll.rank,
                      .algorithm = roll.algorithm,
                      .first_serial = roll.serial};
  // An observer's are sorted later. An imported clock's jump is sought at each operation's first visit.
  if (pending.unsorted && job_.imported) operation.sort_visits();
  return operation;
}

std::vector<Operation> Matcher::settle(Nanos horizon) {
  Team& team = shard_.team();
  note_ended();
  std::vector<std::vector<Call>> calls(team.size());
  for (Pending& pending : pending_) {
    const Key& key = pending.key;
    if (ended_in_[key.communicator] > 0) {
      pending.roll.ended =
          static_cast<std::uint32_t>(std::ranges::count_if(pending.visits, [&](auto& v) { return ended_[v.rank]; }));
    }
    if (!shard_.stewards(key.communicator)) calls[shard_.steward_of(key.communicator)].push_back({key, pending.roll});
  }
  calls = team.exchange(std::move(calls));
  for (const auto& theirs : calls) {
    for (const Call& call : theirs) pending_of(call.key).elsewhere.merge(call.roll);
  }

  const auto verdict = [&](const Pending& pending) -> std::optional<Roll> {
    Roll all = pending.roll;
    all.merge(pending.elsewhere);
    return all.seen < horizon || all.size - all.ended >= awaited(pending.key) ? std::optional(all) : std::nullopt;
  };
  std::vector<std::vector<Call>> verdicts(team.size());
  for (std::size_t member = 0; member < calls.size(); ++member) {
    for (const Call& call : calls[member]) {
      if (const auto all = verdict(pending_of(call.key))) verdicts[member].push_back({call.key, *all});
    }
  }

  std::vector<Operation> settled;
  settled.reserve(pending_.size());
  for (const Call& call : team.route(std::move(verdicts))) settled.push_back(finish(pending_of(call.key), call.roll));
  for (Pending& pending : pending_) {
    const auto all = shard_.stewards(pending.key.communicator) ? verdict(pending) : std::nullopt;
    if (all) settled.push_back(finish(pending, *all));
    pending.elsewhere = {};
  }
  std::erase_if(pending_, [](const Pending& pending) { return pending.settled; });
  index_.clear();
  for (const Pending& pending : pending_) index_.add(pending.key.hash());
  return settled;
}

}  // namespace nccl_skew
