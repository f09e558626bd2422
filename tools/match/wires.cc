#include "match/wires.h"

#include <utility>

#include "model/key_index.h"
#include "model/proof.h"

namespace nccl_skew {
namespace {

// One message among those to a rank: its sender and channel, then its operation and step.
using Message = __uint128_t;

Message message_of(Index from, std::uint8_t channel, Index operation, std::uint32_t step) {
  return Message{std::uint64_t{from} << 8 | channel} << 64 | std::uint64_t{operation} << 32 | step;
}

struct End {
  Message message;
  RawTime begun;
  RawTime ended;  // of a receive
  std::uint32_t bytes;
  std::uint32_t nic;
  std::uint32_t planned;  // by a sender
  Index seat;             // of a receiver, among its rank's
};

// A send on its way to the receiver's shard, which numbers operations differently.
struct Sent {
  End end;
  std::uint64_t operation;
  Index to;
};

void pair_ends(const Layout& layout, Index to, std::vector<End> sends, std::vector<End> receives) {
  std::ranges::sort(sends, {}, &End::message);
  std::ranges::sort(receives, {}, &End::message);
  auto send = sends.begin();
  for (auto receive = receives.begin(); receive != receives.end(); ++receive) {
    const Message message = receive->message;
    while (send != sends.end() && send->message < message) ++send;
    if (send == sends.end()) return;
    if (send->message != message || !send->begun || !receive->ended) continue;

    // A message queues behind its predecessor, so without that one's arrival its own time on the wire is unknown.
    RawTime free = receive->begun;
    if (static_cast<std::uint32_t>(message) > 0) {
      const bool known = receive != receives.begin() && receive[-1].message == message - 1 && receive[-1].ended;
      free = known ? std::max(free, receive[-1].ended) : RawTime{};
    }
    const std::uint64_t bytes = std::max(send->bytes, receive->bytes);
    layout.segment().wires.push_back(
        {.operation = static_cast<Index>(message >> 32),
         .from = static_cast<Index>(message >> 72),
         .to = to,
         .channel = static_cast<std::uint8_t>(message >> 64),
         .proves = completion_is_arrival(layout.job(), *layout.seats(to)[receive->seat].visit, bytes),
         .steps = send->planned,
         .bytes = bytes,
         .ready = send->begun,
         .free = free,
         .arrived = receive->ended,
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
};

void Wiring::take(Index process, const trace::Transfer& transfer) {
  for (const trace::Step& step : transfer.steps) {
    steps_[process].push_back({transfer.operation, step.begun, step.ended, step.index,
                               static_cast<std::uint32_t>(std::min<std::uint64_t>(step.bytes, UINT32_MAX)),
                               transfer.planned_steps, transfer.nic, transfer.peer, transfer.channel, transfer.send});
  }
  held_ += transfer.steps.size();
}

void Wiring::sort_out(const Layout& layout, Index process, std::span<const Seat> seats, Ends& ends) {
  // Steps whose operation was dropped would otherwise stay for ever.
  constexpr std::uint64_t kSerialsKept = 1 << 15;
  const Shard& shard = layout.shard();
  const auto serial_of = [](const Seat& seat) { return seat.visit->serial; };
  const std::uint64_t newest = serial_of(seats.back());
  std::vector<Step> kept;
  auto seat = seats.end();
  Index own_seat = 0;
  for (const Step& step : steps_[process]) {
    if (step.serial <= newest && (seat == seats.end() || serial_of(*seat) != step.serial)) {
      seat = std::ranges::lower_bound(seats, step.serial, {}, serial_of);
      const auto& own = layout.seats(seat->visit->rank);
      own_seat = static_cast<Index>(std::ranges::lower_bound(own, seat->operation, {}, &Seat::operation) - own.begin());
    }
    if (step.serial > newest || serial_of(*seat) != step.serial) {
      if (step.serial > newest || newest - step.serial < kSerialsKept) kept.push_back(step);
      continue;
    }
    const Operation& operation = layout.operations()[seat->operation];
    const auto& members = layout.job().communicators[operation.communicator].members;
    const Index peer = step.peer >= 0 && step.peer < std::ssize(members) ? members[step.peer] : kNobody;
    if (peer == kNobody || operation.mismatched) continue;
    const Index rank = seat->visit->rank;
    const bool abroad = step.send && !shard.has(peer);
    const End end{message_of(step.send ? rank : peer, step.channel, abroad ? 0 : seat->operation, step.index),
                  step.begun,
                  step.ended,
                  step.bytes,
                  step.nic,
                  step.planned,
                  own_seat};
    if (abroad) {
      ends.abroad[shard.home_of(peer)].push_back({end, operation.id(), peer});
    } else {
      (step.send ? ends.sends[peer] : ends.receives[rank]).push_back(end);
    }
  }
  held_ -= steps_[process].size() - kept.size();
  steps_[process] = std::move(kept);
}

void Wiring::connect(const Layout& layout) {
  const Shard& shard = layout.shard();
  if (!layout.team().any(held_ > 0)) return;
  Ends ends{decltype(ends.sends)(shard), decltype(ends.receives)(shard), decltype(ends.abroad)(layout.team().size())};
  layout.for_each_process([&](Index process, std::span<const Seat> seats) {
    if (!seats.empty() && !steps_[process].empty()) sort_out(layout, process, seats, ends);
  });

  KeyIndex ids;
  std::vector<Index> shared;
  for (Index index = 0; index < layout.operations().size(); ++index) {
    const Operation& operation = layout.operations()[index];
    if (shard.spans(operation.communicator) && ids.add(operation.id()).second) shared.push_back(index);
  }
  for (Sent& sent : layout.team().route(std::move(ends.abroad))) {
    const Index place = ids.find(sent.operation);
    if (place == kNobody) continue;
    sent.end.message |= message_of(0, 0, shared[place], 0);
    ends.sends[sent.to].push_back(sent.end);
  }

  std::size_t most = 0;
  for (const auto& receives : ends.receives) most += receives.size();
  layout.segment().wires.reserve(most);
  for (const Index rank : shard.ranks())
    pair_ends(layout, rank, std::move(ends.sends[rank]), std::move(ends.receives[rank]));
}

void sort_wires(Segment& segment) {
  std::ranges::stable_sort(segment.wires, {},
                           [](const Wire& w) { return std::tuple(w.to, w.from, w.channel, w.operation); });
}

}  // namespace nccl_skew
