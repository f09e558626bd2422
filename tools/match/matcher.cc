#include "match/matcher.h"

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
  Pending& pending = pending_[key];
  // One rank's word alone does not make room for thousands.
  constexpr std::size_t kFew = 16;
  if (pending.visits.size() == pending.visits.capacity())
    pending.visits.reserve(pending.visits.empty() ? std::min(expected, kFew) : expected);
  pending.visits.push_back(visit);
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

Operation Matcher::finish(const Key& key, const Roll& roll, std::vector<Visit> visits) const {
  const std::size_t members = key.sender < 0 ? job_.communicators[key.communicator].members.size() : 2;
  Operation operation{.communicator = key.communicator,
                      .function = key.function,
                      .sequence = key.sequence,
                      .visits = std::move(visits),
                      .seen = roll.seen,
                      .whole = roll.size == members && !roll.unfinished,
                      // Other tools' sizes are those of each rank's tensors, which may differ.
                      .mismatched = !job_.imported && roll.least_bytes != roll.most_bytes,
                      .size = roll.size,
                      .first_rank = roll.rank,
                      .algorithm = roll.algorithm,
                      .first_serial = roll.serial};
  operation.sort_visits();
  return operation;
}

std::vector<Operation> Matcher::settle(Nanos horizon) {
  Team& team = shard_.team();
  note_ended();
  std::vector<std::vector<Call>> calls(team.size());
  for (auto& [key, pending] : pending_) {
    if (ended_in_[key.communicator] > 0) {
      pending.roll.ended =
          static_cast<std::uint32_t>(std::ranges::count_if(pending.visits, [&](auto& v) { return ended_[v.rank]; }));
    }
    if (!shard_.stewards(key.communicator)) calls[shard_.steward_of(key.communicator)].push_back({key, pending.roll});
  }
  calls = team.exchange(std::move(calls));
  for (const auto& theirs : calls) {
    for (const Call& call : theirs) pending_[call.key].elsewhere.merge(call.roll);
  }

  const auto verdict = [&](const Key& key, const Pending& pending) -> std::optional<Roll> {
    Roll all = pending.roll;
    all.merge(pending.elsewhere);
    return all.seen < horizon || all.size - all.ended >= awaited(key) ? std::optional(all) : std::nullopt;
  };
  std::vector<std::vector<Call>> verdicts(team.size());
  for (std::size_t member = 0; member < calls.size(); ++member) {
    for (const Call& call : calls[member]) {
      if (const auto all = verdict(call.key, pending_.at(call.key))) verdicts[member].push_back({call.key, *all});
    }
  }

  std::vector<Operation> settled;
  for (auto at = pending_.begin(); at != pending_.end();) {
    auto& [key, pending] = *at;
    const auto all = shard_.stewards(key.communicator) ? verdict(key, pending) : std::nullopt;
    if (all) settled.push_back(finish(key, *all, std::move(pending.visits)));
    pending.elsewhere = {};
    at = all ? pending_.erase(at) : std::next(at);
  }
  for (const Call& call : team.route(std::move(verdicts)))
    settled.push_back(finish(call.key, call.roll, std::move(pending_.extract(call.key).mapped().visits)));
  return settled;
}

}  // namespace nccl_skew
