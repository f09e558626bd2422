#include "aborts.h"

#include "model/proof.h"
#include "unstamped.h"
#include "wait_graph.h"

namespace nccl_skew {
namespace {

class Search {
 public:
  Search(const Job& job, const std::vector<RankStatus>& statuses) : job_(job), statuses_(statuses) {}

  std::optional<std::vector<RankStatus>> run() {
    std::map<Series, std::vector<Index>> collectives;  // and who has finished one
    for (Index rank = 0; rank < statuses_.size(); ++rank) {
      for (const auto& [series, notable] : statuses_[rank].finished) {
        const auto [communicator, function, peer] = series;
        if (!statuses_[rank].closed && !statuses_[rank].ended.contains(communicator)) continue;
        if (function == Function::kRecv) check_receive(rank, series);
        if (synchronises(function)) collectives[series].push_back(rank);
      }
    }
    for (const auto& [series, finishers] : collectives) check_collective(series, finishers);
    return std::move(reopened_);
  }

 private:
  // The first number that it has not called.
  std::uint64_t next_of(Index rank, const Series& series) const {
    return next_call(statuses_[rank], series).value_or(0);
  }

  void check_collective(const Series& series, const std::vector<Index>& finishers) {
    std::vector<std::pair<std::uint64_t, Index>> callers;
    for (const Index member : job_.communicators[std::get<Index>(series)].members) {
      if (member != kNobody) callers.emplace_back(next_of(member, series), member);
    }
    constexpr std::size_t kMostTried = 16;
    std::ranges::sort(callers);
    callers.resize(std::min(callers.size(), kMostTried));
    for (const auto& [next, lacker] : callers) {
      bool any = false;
      for (const Index rank : finishers) any = reopen(rank, series, statuses_[lacker], next) || any;
      if (any) return;
    }
  }

  void check_receive(Index rank, const Series& series) {
    const auto [communicator, function, peer] = series;
    const auto& members = job_.communicators[communicator].members;
    const Index sender = job_.communicators[communicator].member_at(peer);
    if (sender == kNobody) return;
    const Series sends{communicator, Function::kSend, std::ranges::find(members, rank) - members.begin()};
    if (statuses_[sender].finished.contains(sends)) reopen(rank, series, statuses_[sender], next_of(sender, sends));
  }

  bool reopen(Index rank, const Series& series, const RankStatus& lacker, std::uint64_t next) {
    const auto& [last, longest] = statuses_[rank].finished.at(series);
    if (last.sequence < next) return false;
    const Finished& stuck = longest.sequence >= next ? longest : last;
    // A killed process loses its last calls, so it counts only if it fell silent as this rank's last wait began.
    const bool never_called = vouches_for(lacker, stuck.time);
    const bool killed = !lacker.closed && lacker.heard && *lacker.heard + threshold::kGrace >= stuck.time.begin &&
                        *lacker.heard + threshold::kSilence < stuck.time.end &&
                        stuck.time.end - stuck.time.begin > threshold::kGrace &&
                        statuses_[rank].progressed < stuck.time.end + kSecond;
    if (!never_called && !killed) return false;
    if (!reopened_) reopened_ = statuses_;
    RankStatus& status = (*reopened_)[rank];
    const std::uint64_t sequence = never_called ? next : stuck.sequence;
    status.finished.erase(series);
    status.unfinished.push_back({.series = series,
                                 .sequence = sequence,
                                 .bytes = stuck.sequence == sequence ? stuck.bytes : std::nullopt,
                                 .started = true,
                                 .since = stuck.time.begin,
                                 .abandoned = stuck.time.end});
    status.progressed = std::min(status.progressed, stuck.time.begin);
    status.longest = 0;
    return true;
  }

  const Job& job_;
  const std::vector<RankStatus>& statuses_;
  std::optional<std::vector<RankStatus>> reopened_;
};

}  // namespace

bool vouches_for(const RankStatus& status, Stretch time) {
  return status.complete_from < time.begin - kSecond && (status.closed || status.heard >= time.end);
}

std::optional<std::vector<RankStatus>> reopen_aborted(const Job& job, const std::vector<RankStatus>& statuses) {
  return Search(job, statuses).run();
}

}  // namespace nccl_skew
