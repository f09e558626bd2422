#include "attribute/wait_graph.h"

#include "model/proof.h"

namespace nccl_skew {
namespace {

// A communicator, a function, a sender and receiver or -1, and a sequence number.
using Key = std::tuple<Index, Function, std::int32_t, std::int32_t, std::uint64_t>;

class Builder {
 public:
  Builder(const Job& job, const std::vector<Standing>& standings) : job_(job), standings_(standings) {
    for (Index rank = 0; rank < standings.size(); ++rank) {
      for (const Unfinished& entry : standings[rank].unfinished)
        entries_[{rank, entry.series, entry.sequence}] = &entry;
    }
  }

  WaitGraph build(Nanos patience) {
    std::map<Key, Stretch> still;
    for (Index rank = 0; rank < standings_.size(); ++rank) {
      for (const Unfinished& entry : standings_[rank].unfinished) {
        const Stretch time = stillness(standings_[rank], entry);
        if (!entry.started || time.end - time.begin < patience) continue;
        Stretch& all = still.emplace(key_of(rank, entry), time).first->second;
        all = {std::max(all.begin, time.begin), std::max(all.end, time.end)};
      }
    }
    WaitGraph graph{{}, std::vector<std::vector<Index>>(standings_.size())};
    for (const auto& [key, time] : still) {
      Knot knot = examine(key, time);
      if (knot.inside.empty()) continue;
      find_links(knot);
      for (const auto& [rank, entry] : knot.inside)
        graph.held_in[rank].push_back(static_cast<Index>(graph.knots.size()));
      graph.knots.push_back(std::move(knot));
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

  Index member_at(Index communicator, std::int32_t position) const {
    const auto& members = job_.communicators[communicator].members;
    return position >= 0 && position < std::ssize(members) ? members[static_cast<std::size_t>(position)] : kNobody;
  }

  Key key_of(Index rank, const Unfinished& entry) {
    const auto [communicator, function, peer] = entry.series;
    if (!is_message(function)) return {communicator, function, -1, -1, entry.sequence};
    const std::int32_t own = position_of(communicator, rank);
    const bool send = function == Function::kSend;
    return {communicator, Function::kSendRecv, send ? own : peer, send ? peer : own, entry.sequence};
  }

  void add_member(Knot& knot, std::int32_t position, const Series& series) const {
    const Index rank = member_at(knot.communicator, position);
    if (rank == kNobody) return knot.untraced.push_back(position);
    const Standing& standing = standings_[rank];
    const auto open = entries_.find({rank, series, knot.sequence});
    const Unfinished* entry = open != entries_.end() ? open->second : nullptr;
    const auto last = standing.finished.find(series);
    if (entry == nullptr && last != standing.finished.end() && last->second.last.sequence >= knot.sequence) {
      knot.finished_elsewhere = true;
      if (last->second.last.sequence == knot.sequence) knot.sizes[last->second.last.bytes].push_back(rank);
      return;
    }
    if (entry != nullptr) {
      if (entry->bytes) knot.sizes[*entry->bytes].push_back(rank);
      if (knot.function == Function::kBroadcast || knot.function == Function::kReduce)
        knot.roots[entry->root].push_back(rank);
    }
    const Nanos heard = standing.heard.value_or(knot.since);
    if (heard <= knot.since + kGrace && heard + kSilence < knot.until) {
      knot.absent.push_back({rank, RankState::kGone, entry});
    } else if (entry != nullptr && entry->started) {
      knot.inside[rank] = entry;
    } else {
      knot.absent.push_back({rank, entry != nullptr ? RankState::kNotStarted : RankState::kNeverCalled, entry});
    }
  }

  Knot examine(const Key& key, Stretch time) const {
    const auto [communicator, function, sender, receiver, sequence] = key;
    Knot knot{communicator, function, sequence, time.begin, time.end};
    if (function == Function::kSendRecv) {
      add_member(knot, sender, {communicator, Function::kSend, receiver});
      add_member(knot, receiver, {communicator, Function::kRecv, sender});
      return knot;
    }
    for (std::int32_t position = 0; position < std::ssize(job_.communicators[communicator].members); ++position)
      add_member(knot, position, {communicator, function, -1});
    // If one rank has finished then all have entered, and it is only their records that are missing.
    if (knot.finished_elsewhere && synchronises(function))
      std::erase_if(knot.absent, [](const Absentee& a) { return a.state != RankState::kGone; });
    return knot;
  }

  void find_links(Knot& knot) {
    std::map<Link, std::array<const trace::StalledTransfer*, 2>> ends;  // the sender's and the receiver's
    for (const auto& [rank, entry] : knot.inside) {
      for (const trace::StalledTransfer& transfer : entry->transfers) {
        const Index peer = member_at(knot.communicator, transfer.peer);
        if (peer == kNobody) continue;
        const Link link = transfer.send ? Link{rank, peer, transfer.channel} : Link{peer, rank, transfer.channel};
        ends[link][transfer.send ? 0 : 1] = &transfer;
      }
    }
    for (const auto& [link, both] : ends) {
      const auto [sent, received] = both;
      const trace::StalledTransfer& only = sent != nullptr ? *sent : *received;
      if (sent != nullptr && received != nullptr) {
        if (std::min(sent->begun, received->begun) > received->ended) knot.dead.push_back(link);
      } else if (only.begun > only.ended && knot.absent.empty()) {
        knot.doubtful.push_back(link);
      }
    }
  }

  const Job& job_;
  const std::vector<Standing>& standings_;
  std::map<std::tuple<Index, Series, std::uint64_t>, const Unfinished*> entries_;
  std::map<Index, std::map<Index, std::int32_t>> positions_;  // by communicator and rank
};

}  // namespace

// A receive may be posted long before it is due, and a host enqueues far ahead of its GPU. So those stand still only
// once their rank does.
Stretch stillness(const Standing& standing, const Unfinished& entry) {
  const bool patient = !entry.started || is_message(std::get<Function>(entry.series));
  return {patient ? std::max(entry.since, standing.progressed) : entry.since,
          entry.abandoned.value_or(standing.heard.value_or(entry.since))};
}

WaitGraph build_wait_graph(const Job& job, const std::vector<Standing>& standings, Nanos patience) {
  return Builder(job, standings).build(patience);
}

}  // namespace nccl_skew
