// The operations of diverted communicators. NCCL's placeholders name their channels, and their stamps come from the
// rings.
#include "record/assembler.h"

namespace nccl_skew::plugin {

using trace::Operation;

void Assembler::claim(OpenOperation& open) {
  Operation& op = open.record;
  Pairing& pairing = diverted_[op.communicator].pairing;
  const RawTime not_before = (op.flags & Operation::kGraph) != 0 ? op.enqueued : op.called;
  Claim claim{open.ordinal, op.serial, op.batch, op.function, not_before, open.holes};
  if ((op.flags & Operation::kToSelf) != 0) {
    // Its works are the send's, on the first channels.
    for (std::uint8_t part = 0; op.function == Function::kSend && part < op.planned_channels; ++part)
      claim.places.push_back({part});
  } else {
    for (const trace::ChannelSpan& span : op.channels)
      claim.places.push_back({span.channel, static_cast<std::uint8_t>(span.start.ns)});
    if (!is_message(op.function) && claim.places.size() < op.planned_channels) pairing.give_up();
    op.planned_channels = static_cast<std::uint32_t>(claim.places.size());
  }
  op.flags |= Operation::kFromRings;
  open.claimed = true;
  open.clear_stamps();
  pairing.add(std::move(claim));
}

void Assembler::stamp(std::uint64_t serial, const RingStamp& stamp) {
  OpenOperation* open = find(serial);
  if (open == nullptr || open->unstamped) return;
  const TimedStampEvent event{
      {{stamp.stop ? Kind::kChannelStop : Kind::kChannel, stamp.channel | StampEvent::kTimed, serial}, stamp.stamp},
      stamp.seen};
  consume(std::as_bytes(std::span(&event, 1)));
}

void Assembler::miss(std::uint64_t serial) {
  OpenOperation* open = find(serial);
  if (open == nullptr) return;
  open->clear_stamps();
  open->unstamped = true;
  ended_.push_back(serial);
}

// Not before NCCL has given the stamps of all that it still polls for, which then tell where ours begin. One that
// it has passed over is not waited for.
void Assembler::begin_pairing(std::uint32_t communicator, Diverted& diverted) {
  bool polled_for = false;
  for_each_open([&](const Slot& slot) {
    polled_for = polled_for || (slot->announced && slot->record.communicator == communicator && slot->ordinal != 0 &&
                                slot->ordinal < diverted.first && !is_passed_over(slot->record));
  });
  if (!polled_for) diverted.pairing.begin(diverted.first, last_ended_[communicator].polled);
}

void Assembler::pair(RingPoller& poller, bool look) {
  const RingPoller::News news = poller.take(look);
  for (const RingStamp& stamp : news.stamps) diverted_[stamp.communicator].pairing.add(stamp);
  for (auto& [communicator, diverted] : diverted_) {
    Pairing& pairing = diverted.pairing;
    if (diverted.first != 0 && !pairing.begun()) begin_pairing(communicator, diverted);
    pairing.pair(*this);
    if (pairing.lost()) {
      lost_a_communicator_ = true;
      poller.forget(communicator);
    } else if (pairing.begun()) {
      poller.settle(communicator, pairing.settled());
    }
  }
  // These wait for the next round, by when the operations before them are out of the queues.
  for (const RingPoller::Diversion& diversion : news.diversions) {
    diverted_[diversion.communicator].first = diversion.first;
    if (!diversion.polled) diverted_[diversion.communicator].pairing.give_up();
  }
  settle();
}

}  // namespace nccl_skew::plugin
