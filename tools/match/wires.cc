#include "wires.h"

#include <utility>

#include "model/proof.h"
#include "util/key_index.h"

namespace nccl_skew {
namespace {

struct End {
  std::uint64_t link;     // its sender and channel
  std::uint64_t message;  // its operation's turn, and its step
  RawTime begun;
  RawTime ended;
  std::uint32_t bytes;
  std::uint32_t nic;
  std::uint32_t planned;  // by a sender
  Protocol protocol;      // of a receiver
  std::uint16_t port;     // of a sender

  bool operator<(const End& other) const { return std::tie(link, message) < std::tie(other.link, other.message); }
};

// A send on its way to the receiver's shard, which numbers operations differently.
struct Sent {
  End end;
  std::uint64_t operation;
  Index to;
};

// A rank has few links, and each one's ends come in order, or nearly.
class EndSorter {
 public:
  void sort(const std::vector<End>& ends, std::vector<End>& sorted) {
    prefetch(ends);
    index_.clear();
    links_.clear();
    for (const End& end : ends) {
      const auto [place, fresh] = index_.add(end.link);
      ++(fresh ? links_.emplace_back(end.link, 0) : links_[place]).second;
    }
    std::ranges::sort(links_);
    next_.resize(links_.size());
    for (std::size_t begin = 0; const auto& [link, count] : links_)
      next_[index_.find(link)] = std::exchange(begin, begin + count);
    sorted.resize(ends.size());
    for (const End& end : ends) sorted[next_[index_.find(end.link)]++] = end;
    for (auto begin = sorted.begin(); const auto& [link, count] : links_) {
      const auto end = begin + static_cast<std::ptrdiff_t>(count);
      if (!std::is_sorted(begin, end)) std::stable_sort(begin, end);
      begin = end;
    }
  }

 private:
  KeyIndex index_;
  std::vector<std::pair<std::uint64_t, std::size_t>> links_;  // and their counts
  std::vector<std::size_t> next_;
};

void pair_ends(const Layout& layout, Index to, const std::vector<End>& sends, const std::vector<End>& receives) {
  auto send = sends.begin();
  for (auto receive = receives.begin(); receive != receives.end(); ++receive) {
    while (send != sends.end() && *send < *receive) ++send;
    if (send == sends.end()) return;
    if (*receive < *send || !send->begun || !receive->ended) continue;

    // A message queues behind its predecessor, so without that one's arrival its own time on the wire is unknown.
    RawTime free = receive->begun;
    if (static_cast<std::uint32_t>(receive->message) > 0) {
      const bool known = receive != receives.begin() && receive[-1].link == receive->link &&
                         receive[-1].message == receive->message - 1 && receive[-1].ended;
      free = known ? std::max(free, receive[-1].ended) : RawTime{};
    }
    const Index operation = layout.by_turn()[receive->message >> 32];
    const std::uint32_t bytes = std::max(send->bytes, receive->bytes);
    layout.segment().wires.push_back(
        {.operation = operation,
         .from = static_cast<Index>(receive->link >> 8),
         .to = to,
         .channel = static_cast<std::uint8_t>(receive->link),
         .proves =
             completion_is_arrival(layout.job().ranks[to], layout.operations()[operation], receive->protocol, bytes),
         .from_port = send->port,
         .steps = send->planned,
         .bytes = bytes,
         .ready = send->begun,
         .free = free,
         .arrived = receive->ended,
         .completed = send->ended,
         .from_nic = send->nic,
         .to_nic = receive->nic});
  }
}

}  // namespace

// Both ends go to the receiver.
struct Wiring::Ends {
  ByRank<std::vector<End>> sends;
  ByRank<std::vector<End>> receives;
  std::vector<std::vector<Sent>> abroad;
  std::vector<std::uint64_t> turns;  // by operation, as they stand in a message
};

void Wiring::take(Index process, const trace::Transfer& transfer) {
  std::vector<Step>& steps = steps_[process];
  for (const trace::Step& step : transfer.steps) {
    if (steps.size() == steps.capacity()) steps.reserve(steps.size() + steps.size() / 4 + 16);
    steps.push_back({transfer.operation, step.begun, step.ended, step.index,
                     static_cast<std::uint32_t>(std::min<std::uint64_t>(step.bytes, UINT32_MAX)),
                     transfer.planned_steps, transfer.nic, transfer.peer, transfer.channel, transfer.send,
                     static_cast<std::uint16_t>(transfer.port)});
  }
  held_ += transfer.steps.size();
}

void Wiring::sort_out(const Layout& layout, Index process, std::span<const CallRef> refs, Ends& ends) {
  // Steps whose operation was dropped would otherwise stay for ever.
  constexpr std::uint64_t kSerialsKept = 1 << 15;
  const Shard& shard = layout.shard();
  std::vector<Step>& steps = steps_[process];
  prefetch(steps);
  prefetch(refs);
  const std::uint64_t newest = refs.back().serial;
  const std::size_t usual = steps.size() / 2;
  const CallRef* ref = &refs.front();
  held_ -= std::erase_if(steps, [&](const Step& step) {
    if (step.serial > newest) return false;
    if (ref->serial != step.serial)
      ref = &*std::ranges::lower_bound(refs, step.serial, {}, [](const CallRef& s) { return s.serial; });
    if (ref->serial != step.serial) return newest - step.serial >= kSerialsKept;
    const Operation& operation = layout.operations()[ref->operation];
    const Index peer = layout.job().communicators[operation.communicator].member_at(step.peer);
    if (peer == kNobody || operation.mismatched) return true;
    const Index rank = ref->call->rank;
    End end{std::uint64_t{step.send ? rank : peer} << 8 | step.channel,
            step.index,
            step.begun,
            step.ended,
            step.bytes,
            step.nic,
            step.planned,
            ref->call->protocol,
            step.port};
    if (step.send && !shard.has(peer)) {
      ends.abroad[shard.home_of(peer)].push_back({end, operation.id(), peer});
      return true;
    }
    end.message |= ends.turns[ref->operation];
    std::vector<End>& own = step.send ? ends.sends[peer] : ends.receives[rank];
    if (own.empty()) own.reserve(std::min<std::size_t>(usual, 256) * 3 / 4);
    own.push_back(end);
    return true;
  });
}

void Wiring::connect(const Layout& layout) {
  const Shard& shard = layout.shard();
  if (!layout.workers().any(held_ > 0)) return;
  Ends ends{decltype(ends.sends)(shard), decltype(ends.receives)(shard),
            decltype(ends.abroad)(layout.workers().size())};
  ends.turns.resize(layout.by_turn().size());
  for (std::uint64_t turn = 0; const Index operation : layout.by_turn()) ends.turns[operation] = turn++ << 32;
  layout.for_each_process([&](Index process, std::span<const CallRef> refs) {
    if (!refs.empty() && !steps_[process].empty()) sort_out(layout, process, refs, ends);
  });

  KeyIndex ids;
  std::vector<Index> shared;
  for (Index index = 0; index < layout.operations().size(); ++index) {
    const Operation& operation = layout.operations()[index];
    if (shard.spans(operation.communicator) && ids.add(operation.id()).second) shared.push_back(index);
  }
  for (Sent& sent : layout.workers().route(std::move(ends.abroad))) {
    const Index place = ids.find(sent.operation);
    if (place == kNobody) continue;
    sent.end.message |= ends.turns[shared[place]];
    ends.sends[sent.to].push_back(sent.end);
  }

  std::size_t most = 0;
  for (const auto& receives : ends.receives) most += receives.size();
  layout.segment().wires.reserve(most);
  EndSorter sorter;
  std::vector<End> sends;
  std::vector<End> receives;
  for (const Index rank : shard.ranks()) {
    sorter.sort(std::exchange(ends.sends[rank], {}), sends);
    sorter.sort(std::exchange(ends.receives[rank], {}), receives);
    pair_ends(layout, rank, sends, receives);
  }
}

}  // namespace nccl_skew
