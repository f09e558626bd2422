#include "wait_graph.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

// A communicator, a function, a sender and receiver or -1, and a sequence number.
using Key = std::tuple<Index, Function, std::int32_t, std::int32_t, std::uint64_t>;

class Builder {
 public:
  Builder(const Job& job, const std::vector<RankStatus>& statuses) : job_(job), statuses_(statuses) {
    for (Index rank = 0; rank < statuses.size(); ++rank) {
      for (const Unfinished& entry : statuses[rank].unfinished) entries_[{rank, entry.series, entry.sequence}] = &entry;
    }
  }

  WaitGraph build(Nanos patience) {
    std::map<Key, Stretch> still;
    for (Index rank = 0; rank < statuses_.size(); ++rank) {
      for (const Unfinished& entry : statuses_[rank].unfinished) {
        const Stretch time = stillness(statuses_[rank], entry);
        if (!entry.started || time.end - time.begin < patience) continue;
        Stretch& all = still.emplace(key_of(rank, entry), time).first->second;
        all = {std::max(all.begin, time.begin), std::max(all.end, time.end)};
      }
    }
    WaitGraph graph{{}, std::vector<std::vector<Index>>(statuses_.size())};
    for (const auto& [key, time] : still) {
      StuckOperation stuck_op = examine(key, time);
      if (stuck_op.inside.empty()) continue;
      find_links(stuck_op);
      for (const auto& [rank, entry] : stuck_op.inside)
        graph.held_in[rank].push_back(static_cast<Index>(graph.stuck_ops.size()));
      graph.stuck_ops.push_back(std::move(stuck_op));
    }
    return graph;
  }

 private:
  std::int32_t position_of(Index communicator, Index rank) {
    const auto& members = job_.communicators[communicator].members;
    const auto [known, fresh] = positions_.try_emplace(communicator);
    for (std::size_t i = 0; fresh && i < members.size(); ++i) known->second[members[i]] = static_cast<std::int32_t>(i);
    return known->second[rank];
  }

  Key key_of(Index rank, const Unfinished& entry) {
    const auto [communicator, function, peer] = entry.series;
    if (!is_message(function)) return {communicator, function, -1, -1, entry.sequence};
    const std::int32_t own = position_of(communicator, rank);
    const bool send = function == Function::kSend;
    return {communicator, Function::kSendRecv, send ? own : peer, send ? peer : own, entry.sequence};
  }

  void add_member(StuckOperation& stuck_op, std::int32_t position, const Series& series) const {
    const Index rank = job_.communicators[stuck_op.communicator].member_at(position);
    if (rank == kNobody) return stuck_op.untraced.push_back(position);
    const RankStatus& status = statuses_[rank];
    const Unfinished* entry = value_at(entries_, std::tuple(rank, series, stuck_op.sequence)).value_or(nullptr);
    const auto last = status.finished.find(series);
    if (entry == nullptr && last != status.finished.end() && last->second.last.sequence >= stuck_op.sequence) {
      stuck_op.finished_elsewhere = true;
      if (const Finished& own = last->second.last; own.sequence == stuck_op.sequence && own.bytes)
        stuck_op.sizes[*own.bytes].push_back(rank);
      return;
    }
    if (entry != nullptr) {
      if (!entry->type.empty()) stuck_op.types[entry->type].push_back(rank);
      if (entry->bytes) stuck_op.sizes[*entry->bytes].push_back(rank);
      if (stuck_op.function == Function::kBroadcast || stuck_op.function == Function::kReduce)
        stuck_op.roots[entry->root].push_back(rank);
    }
    const Nanos heard = status.heard.value_or(stuck_op.since);
    if (heard <= stuck_op.since + threshold::kGrace && heard + threshold::kSilence < stuck_op.until) {
      stuck_op.absent.push_back({rank, RankState::kGone, entry});
    } else if (entry != nullptr && entry->started) {
      stuck_op.inside[rank] = entry;
    } else {
      stuck_op.absent.push_back({rank, entry != nullptr ? RankState::kNotStarted : RankState::kNeverCalled, entry});
    }
  }

  StuckOperation examine(const Key& key, Stretch time) const {
    const auto [communicator, function, sender, receiver, sequence] = key;
    StuckOperation stuck_op{communicator, function, sequence, time.begin, time.end};
    if (function == Function::kSendRecv) {
      add_member(stuck_op, sender, {communicator, Function::kSend, receiver});
      add_member(stuck_op, receiver, {communicator, Function::kRecv, sender});
      return stuck_op;
    }
    for (std::int32_t position = 0; position < std::ssize(job_.communicators[communicator].members); ++position)
      add_member(stuck_op, position, {communicator, function, -1});
    // If one rank has finished then all have entered, and it is only their records that are missing.
    if (stuck_op.finished_elsewhere && synchronises(function))
      std::erase_if(stuck_op.absent, [](const Absentee& a) { return a.state != RankState::kGone; });
    return stuck_op;
  }

  void find_links(StuckOperation& stuck_op) {
    std::map<Link, std::array<const trace::StalledTransfer*, 2>> ends;  // the sender's and the receiver's
    for (const auto& [rank, entry] : stuck_op.inside) {
      for (const trace::StalledTransfer& transfer : entry->transfers) {
        const Index peer = job_.communicators[stuck_op.communicator].member_at(transfer.peer);
        if (peer == kNobody) continue;
        const Link link = transfer.send ? Link{rank, peer, transfer.channel} : Link{peer, rank, transfer.channel};
        ends[link][transfer.send ? 0 : 1] = &transfer;
      }
    }
    for (const auto& [link, both] : ends) {
      const auto [sent, received] = both;
      const trace::StalledTransfer& only = sent != nullptr ? *sent : *received;
      if (sent != nullptr && received != nullptr) {
        if (std::min(sent->begun, received->begun) > received->ended) stuck_op.dead.push_back(link);
      } else if (only.begun > only.ended && stuck_op.absent.empty()) {
        stuck_op.doubtful.push_back(link);
      }
    }
  }

  const Job& job_;
  const std::vector<RankStatus>& statuses_;
  std::map<std::tuple<Index, Series, std::uint64_t>, const Unfinished*> entries_;
  std::map<Index, std::map<Index, std::int32_t>> positions_;  // by communicator and rank
};

}  // namespace

// A receive may be posted long before it is due, and a host enqueues far ahead of its GPU. So those stand still only
// once their rank does.
Stretch stillness(const RankStatus& status, const Unfinished& entry) {
  const bool patient = !entry.started || is_message(std::get<Function>(entry.series));
  return {patient ? std::max(entry.since, status.progressed) : entry.since,
          entry.abandoned.value_or(status.heard.value_or(entry.since))};
}

WaitGraph build_wait_graph(const Job& job, const std::vector<RankStatus>& statuses, Nanos patience) {
  return Builder(job, statuses).build(patience);
}

}  // namespace nccl_skew
