#include "matcher.h"

#include <ranges>
#include <utility>

namespace nccl_skew {

Matcher::Matcher(const Shard& shard, const std::vector<RawTime>& origins)
    : shard_(shard),
      job_(shard.job()),
      origins_(origins),
      ended_(job_.ranks.size()),
      ended_in_(job_.communicators.size()),
      wiring_(job_),
      gaps_(shard, origins) {}

void Matcher::Attendance::merge(const Attendance& more) {
  size += more.size;
  ended += more.ended;
  seen = std::max(seen, more.seen);
  least_bytes = std::min(least_bytes, more.least_bytes);
  most_bytes = std::max(most_bytes, more.most_bytes);
  unfinished = unfinished || more.unfinished;
  weight = std::max(weight, more.weight);
  if (more.order < order)
    std::tie(algorithm, order, rank, serial) = std::tie(more.algorithm, more.order, more.rank, more.serial);
}

Matcher::Pending& Matcher::pending_of(const Key& key) {
  const auto [place, fresh] = index_.add(key.hash());
  return fresh ? pending_.emplace_back(Pending{key}) : pending_[place];
}

void Matcher::make_room(std::vector<Call>& calls, std::size_t expected) {
  // One rank's word alone does not make room for thousands.
  constexpr std::size_t kFew = 16;
  const auto spare = spare_.find(expected);
  if (!calls.empty() || spare == spare_.end() || spare->second.empty())
    return calls.reserve(calls.empty() ? std::min(expected, kFew) : expected);
  calls = std::move(spare->second.back());
  spare->second.pop_back();
  if (!spare->second.empty()) spare->second.back().data()->prefetch(Call::kAll, hint);
}

void Matcher::recycle(Segment& segment) {
  spare_.clear();
  for (Operation& operation : std::views::reverse(segment.operations)) {
    operation.calls.clear();
    if (operation.calls.capacity() > 0) spare_[operation.calls.capacity()].push_back(std::move(operation.calls));
  }
}

void Matcher::take(const Call& call) {
  Key key{call.communicator, call.function, -1, -1, call.sequence};
  std::size_t expected = shard_.members_here(call.communicator);
  if (is_message(call.function)) {
    if (call.peer < 0 || call.peer >= std::ssize(job_.communicators[call.communicator].members)) return;
    const bool send = call.function == Function::kSend;
    key = {call.communicator, Function::kSendRecv, send ? call.position : call.peer, send ? call.peer : call.position,
           call.sequence};
    expected = 2;
  }
  Pending& pending = pending_of(key);
  if (pending.calls.size() == pending.calls.capacity()) make_room(pending.calls, expected);
  pending.calls.push_back(call);
  // The next rank is read next, and its call goes beside this one.
  if (pending.calls.size() < pending.calls.capacity()) std::to_address(pending.calls.end())->prefetch(Call::kAll, hint);
  pending.unsorted = pending.unsorted || call.order() < pending.last_order;
  pending.last_order = call.order();
  batched_ = batched_ || call.serial != call.batch;
  if (call.usable()) {
    overlapped_ = overlapped_ || (call.rank == last_.rank && call.batch != last_.batch &&
                                  (call.batch < last_.batch) != (call.stop < last_.stop));
    last_ = {call.rank, call.batch, call.stop};
  }
  pending.attendance.merge({1, 0, to_nanos(as_real(call.seen - origins_[job_.ranks[call.rank].host])), call.bytes,
                            call.bytes, call.flaw == Flaw::kUnfinished, call.algorithm, call.order(), call.rank,
                            call.serial, call.weight});
}

void Matcher::note_ended() {
  const std::vector<Index> ranks = shard_.workers().to_all(std::exchange(just_ended_, {}));
  if (ranks.empty()) return;
  for (const Index rank : ranks) ended_[rank] = true;
  regroup();
}

void Matcher::regroup() {
  ended_in_.resize(job_.communicators.size());
  for (Index index = 0; index < ended_in_.size(); ++index) {
    ended_in_[index] = static_cast<std::size_t>(std::ranges::count_if(
        job_.communicators[index].members, [&](Index rank) { return rank != kNobody && ended_[rank]; }));
  }
}

// The calls that can be counted on: those of ranks whose traces go on.
std::size_t Matcher::awaited(const Key& key) const {
  const Communicator& communicator = job_.communicators[key.communicator];
  if (key.sender < 0) return static_cast<std::size_t>(communicator.present) - ended_in_[key.communicator];
  const auto goes_on = [&](std::int32_t position) -> std::size_t {
    const Index rank = communicator.members[static_cast<std::size_t>(position)];
    return rank != kNobody && !ended_[rank] ? 1 : 0;
  };
  return goes_on(key.sender) + goes_on(key.receiver);
}

Operation Matcher::finish(Pending& pending, const Attendance& attendance) const {
  const Key& key = pending.key;
  const std::size_t members = key.sender < 0 ? job_.communicators[key.communicator].members.size() : 2;
  Operation operation{.communicator = key.communicator,
                      .function = key.function,
                      .sequence = key.sequence,
                      .calls = std::move(pending.calls),
                      .seen = attendance.seen,
                      .whole = attendance.size == members && !attendance.unfinished,
                      .mismatched = sees_.exact_sizes && attendance.least_bytes != attendance.most_bytes,
                      .size = attendance.size,
                      .first_rank = attendance.rank,
                      .algorithm = attendance.algorithm,
                      .in_burst = attendance.weight > 0,
                      .first_serial = attendance.serial,
                      .weight = std::max<float>(attendance.weight, 1)};
  // An observer's are sorted later. An unsampled clock's jump is sought at each operation's first call.
  if (pending.unsorted && !sees_.gpu_timers) operation.sort_calls();
  return operation;
}

std::vector<Operation> Matcher::settle(Nanos horizon, const Capabilities& sees) {
  sees_ = sees;
  Workers& workers = shard_.workers();
  note_ended();
  gaps_.settle();
  std::vector<std::vector<Notice>> notices(workers.size());
  for (Pending& pending : pending_) {
    const Key& key = pending.key;
    if (ended_in_[key.communicator] > 0) {
      pending.attendance.ended =
          static_cast<std::uint32_t>(std::ranges::count_if(pending.calls, [&](auto& v) { return ended_[v.rank]; }));
    }
    if (!shard_.owns(key.communicator)) notices[shard_.owner_of(key.communicator)].push_back({key, pending.attendance});
  }
  notices = workers.exchange(std::move(notices));
  for (const auto& theirs : notices) {
    for (const Notice& notice : theirs) pending_of(notice.key).elsewhere.merge(notice.attendance);
  }

  const auto verdict = [&](const Pending& pending) -> std::optional<Attendance> {
    Attendance all = pending.attendance;
    all.merge(pending.elsewhere);
    all.in_gap = gaps_.holds(pending.key.communicator, pending.key.function, pending.key.sequence);
    return all.in_gap || all.seen < horizon || all.size - all.ended >= awaited(pending.key) ? std::optional(all)
                                                                                            : std::nullopt;
  };
  std::vector<std::vector<Notice>> verdicts(workers.size());
  for (std::size_t member = 0; member < notices.size(); ++member) {
    for (const Notice& notice : notices[member]) {
      if (const auto all = verdict(pending_of(notice.key))) verdicts[member].push_back({notice.key, *all});
    }
  }

  std::vector<Operation> settled;
  settled.reserve(pending_.size());
  const auto conclude = [&](Pending& pending, const Attendance& all) {
    pending.settled = true;
    if (!all.in_gap) settled.push_back(finish(pending, all));
  };
  for (const Notice& notice : workers.route(std::move(verdicts))) conclude(pending_of(notice.key), notice.attendance);
  for (Pending& pending : pending_) {
    const auto all = shard_.owns(pending.key.communicator) ? verdict(pending) : std::nullopt;
    if (all) conclude(pending, *all);
    pending.elsewhere = {};
  }
  std::erase_if(pending_, [](const Pending& pending) { return pending.settled; });
  index_.clear();
  for (const Pending& pending : pending_) index_.add(pending.key.hash());
  return settled;
}

}  // namespace nccl_skew
