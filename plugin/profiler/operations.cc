#include "profiler/operations.h"

#include <utility>

#include "nccl_skew/sampling.h"
#include "profiler/slips.h"
#include "samplers/activity/marks.h"

namespace nccl_skew::plugin {
namespace {

using trace::Operation;

// A call's handle is made of its time, which saves an event and a look-up. The serial is the time's low 44 bits,
// which last 4.9 hours. The detail is the stream's number, below these flags.
constexpr std::uint32_t kCallCaptured = 0x8000;
constexpr std::uint32_t kCallAllToAll = 0x4000;
constexpr std::uint32_t kCallBetweenBursts = 0x2000;
static_assert(1U << StreamNumbers::kBits <= kCallBetweenBursts);

bool has(Handle call, std::uint32_t flags) { return call.kind() == Kind::kCall && (call.detail() & flags) == flags; }

// Added to the sequence numbers of a communicator that NCCL miscounts, so that they match no other rank's by chance.
constexpr std::uint64_t kMiscounted = 1'000'000'000'000;

// A message is cut into parts of whole pages, so the last may be empty. Before 2.31 NCCL's host then skips them.
std::uint8_t parts_with_data(std::uint64_t bytes, std::uint8_t parts) {
  constexpr std::uint64_t kPage = 4096;
  if (parts < 2 || bytes == 0) return parts;
  const std::uint64_t each = ((bytes + parts - 1) / parts + kPage - 1) / kPage * kPage;
  return static_cast<std::uint8_t>((bytes + each - 1) / each);
}

// An operation of a thread beyond the limit.
Handle drop(Recorder& recorder, CommunicatorSlot& slot) {
  const std::uint64_t ordinal = slot.ordinal.fetch_add(1, kRelaxed) + 1;
  if (slot.polling == CommunicatorSlot::Polling::kSlipped) divert(recorder, slot, ordinal);
  recorder.counters().operations.fetch_add(1, kRelaxed);
  recorder.counters().dropped_operations.fetch_add(1, kRelaxed);
  return {};
}

void tell_schedule(Recorder& recorder, ThreadState& thread, const CommunicatorSlot& slot, Handle context,
                   const OperationEvent& event) {
  BurstSwitch& bursts = recorder.bursts();
  if (!bursts.wanted()) return;
  const RawTime previous = bursts.last_call();
  const Nanos pause = bursts.take(
      {context.serial() << 8 | static_cast<unsigned>(event.function), event.sequence, event.bytes,
       cost_of_stamps(event.bytes, slot.one_host.load(kRelaxed), recorder.nccl().stamp_thread), event.enqueued});
  if (pause > 0 && !thread.queue->push(PauseEvent{{Kind::kPause, 0, event.gpu}, previous, event.enqueued, pause}))
    recorder.counters().dropped_events.fetch_add(1, kRelaxed);
}

// Its kernel takes a count on its channels, and leaves no stamp. From 2.31 NCCL's host does not allow for that.
void pass_over(Recorder& recorder, CommunicatorSlot& slot) {
  if (!slot.in_gap.load(kRelaxed)) {
    slot.in_gap.store(true, kRelaxed);
    slot.gaps.fetch_add(1, kRelaxed);
  }
  recorder.nccl().stamp_thread ? note_hole(recorder, slot) : void(slot.holes.fetch_add(1, kRelaxed));
}

// A collective between bursts.
Handle tally(Recorder& recorder, ThreadState& thread, CommunicatorSlot& slot, Handle context, OperationEvent& event) {
  Counters& counters = recorder.counters();
  const Handle handle(Kind::kTallied, 0, counters.operations.fetch_add(1, kRelaxed) + 1);
  if (event.function == Function::kBroadcast) counters.hidden_broadcasts.fetch_sub(1, kRelaxed);
  pass_over(recorder, slot);
  event.enqueued = raw_now();
  event.gpu = slot.gpu.load(kRelaxed);
  tell_schedule(recorder, thread, slot, context, event);
  if (!thread.queue->push(TalliedEvent{handle, event.sequence, event.bytes, event.enqueued,
                                       static_cast<std::uint32_t>(context.serial()), event.gpu, event.peer,
                                       event.function}))
    counters.dropped_operations.fetch_add(1, kRelaxed);
  return handle;
}

// Fills in what collectives, sends and receives have in common.
[[gnu::always_inline]] inline Handle announce(Recorder& recorder, ThreadState& thread, CommunicatorSlot& slot,
                                              Handle context, Handle call, OperationEvent& event) {
  // 2.27 does not tell of captures, so any communicator may be replayed.
  if (recorder.nccl().hides_captures && !recorder.nccl().chained) slip(slot);
  ThreadState::Launching& launching = thread.launching;
  Counters& counters = recorder.counters();
  const std::uint64_t serial = counters.operations.fetch_add(1, kRelaxed) + 1;
  event.handle = {Kind::kOperation, sampling::operation_lot(slot.id.load(kRelaxed), event.function, event.sequence),
                  serial};
  event.communicator = static_cast<std::uint32_t>(context.serial());
  event.gpu = slot.gpu.load(kRelaxed);
  const std::uint64_t ordinal = slot.ordinal.load(kRelaxed) + 1;
  if (launching.batch == 0 || !launching.in_group) {
    launching.batch = serial;
    launching.ordinal = ordinal;
  }
  event.batch = launching.batch;
  event.enqueued = raw_now();
  if (marking()) [[unlikely]] {
    mark_operation(slot.id.load(kRelaxed), slot.rank.load(kRelaxed), event.function, event.sequence, event.peer);
  }

  const std::uint32_t detail = call.kind() == Kind::kCall ? call.detail() : 0;
  const bool replayed = (detail & kCallCaptured) != 0;
  if ((detail & kCallAllToAll) != 0) event.flags |= Operation::kPartOfAllToAll;
  if (replayed) {
    event.flags |= Operation::kGraph;
  } else {
    if (launching.context == context) event.launched = launching.launched;
    if (call.kind() == Kind::kCall) {
      const std::uint64_t age =
          Handle(Kind::kCall, 0, static_cast<std::uint64_t>(event.enqueued.ns) - call.serial()).serial();
      event.called = event.enqueued - static_cast<Nanos>(age);
      event.stream = static_cast<std::uint16_t>(detail & (kCallBetweenBursts - 1));
      if (event.function == Function::kBroadcast) counters.hidden_broadcasts.fetch_sub(1, kRelaxed);
    }
  }

  // The mask is asked, since NCCL's RAS can change it too. A graph keeps the one that it was captured with.
  event.shifted = slot.stamps_shifted.load(kRelaxed);
  const bool masked = (__atomic_load_n(slot.mask.load(kRelaxed), __ATOMIC_RELAXED) & abi::kKernelCh) == 0;
  // A communicator that does not block announces later, when the mask may be set for another call.
  const bool switched = !thread.entered && recorder.bursts().begun() && !counters.stamps_withheld.load(kRelaxed);
  if (has(call, kCallBetweenBursts)) [[unlikely]] {
    event.unstamped = true;
    pass_over(recorder, slot);
  } else if (masked && !switched) [[unlikely]] {
    event.unstamped = !replayed;
    if (replayed) event.channels = 0;
    if (replayed) slot.garbled = true;
    slot.holes.fetch_add(1, kRelaxed);
    if (recorder.nccl().stamp_thread) slip(slot);
  } else if (event.channels > 0 && (event.flags & Operation::kSymmetric) == 0 &&
             slot.polling.load(kRelaxed) != CommunicatorSlot::Polling::kUnknownLayout) {
    slot.ordinal.store(event.ordinal = ordinal, kRelaxed);
    slot.in_gap.store(false, kRelaxed);
  }
  const CommunicatorSlot::Polling polling = slot.polling.load(std::memory_order_acquire);
  if (polling >= CommunicatorSlot::Polling::kSlipped) {
    if (polling == CommunicatorSlot::Polling::kSlipped) divert(recorder, slot, launching.ordinal);
    event.flags |= Operation::kFromRings;
    event.holes = {slot.holes.load(kRelaxed), slot.holes_replayed.load(kRelaxed), slot.garbled.load(kRelaxed),
                   slot.gaps.load(kRelaxed)};
  }
  event.weight = recorder.bursts().weight();
  if (event.channels > 0) tell_schedule(recorder, thread, slot, context, event);
  if (!thread.queue->push(event)) counters.dropped_operations.fetch_add(1, kRelaxed);
  return event.handle;
}

}  // namespace

Handle start_call(Recorder& recorder, Handle context, const abi::CollCall& call, bool message) {
  // A graph keeps the mask that it was captured with, and sends have no count that all ranks share.
  BurstSwitch& bursts = recorder.bursts();
  if (message || call.captured || marking()) bursts.give_up();
  const bool between = bursts.between();
  ThreadState* thread = recorder.threads().current();
  const Function named = thread != nullptr ? thread->names.function(call.function) : function_named(call.function);
  if (CommunicatorSlot* slot = recorder.find(context)) {
    note_capture(recorder, *slot, call.captured);
    if (between && (message || call.captured)) note_hole(recorder, *slot);
    if (between && call.captured) {
      slot->holes_replayed = slot->miscounted = true;
      recorder.counters().captured_unstamped = true;
    }
    if (named == Function::kBroadcast && recorder.nccl().hides_broadcasts) {
      const std::int32_t other_root = thread != nullptr ? std::exchange(thread->broadcast_root, call.root) : -1;
      if (other_root >= 0 && other_root != call.root) slot->garbled = true;
      if (call.captured) slot->holes_replayed = true;
      note_hole(recorder, *slot);
    }
  }
  if (named == Function::kBroadcast && !call.captured) recorder.counters().hidden_broadcasts.fetch_add(1, kRelaxed);
  if (call.captured) recorder.counters().graph_seen.store(true, kRelaxed);
  const auto now = static_cast<std::uint64_t>(raw_now().ns);
  const std::uint32_t flags = (call.captured ? kCallCaptured : 0) | (named == Function::kAllToAll ? kCallAllToAll : 0) |
                              (between ? kCallBetweenBursts : 0);
  return {Kind::kCall, flags | recorder.streams().of(call.stream), now};
}

Handle start_collective(Recorder& recorder, int version, Handle context, const abi::Event& from, bool copy_engine) {
  CommunicatorSlot* slot = recorder.find(context);
  if (slot == nullptr) return recorder.stray();
  const abi::Coll& coll = from.coll;
  ThreadState* thread = recorder.threads().current();
  if (thread == nullptr) return drop(recorder, *slot);
  OperationEvent event{};
  event.function = thread->names.function(coll.function);
  event.sequence = coll.sequence + (slot->miscounted.load(kRelaxed) ? kMiscounted : 0);
  event.bytes = coll.count * thread->names.width(coll.datatype);
  event.peer = coll.root;
  // NCCL announces such a graph's replays only on some ranks, and does not count them.
  if (has(Handle(from.parent), kCallBetweenBursts | kCallCaptured)) return {};
  if (has(Handle(from.parent), kCallBetweenBursts)) return tally(recorder, *thread, *slot, context, event);
  if (copy_engine) {
    event.flags = Operation::kCopyEngine;
    event.unstamped = true;
  } else {
    event.algorithm = thread->names.algorithm(coll.algorithm);
    event.protocol = thread->names.protocol(coll.protocol);
    event.channels = coll.channels;
    if (version >= 7) {
      event.flags = coll.symmetric ? std::uint32_t{Operation::kSymmetric} : 0;
      event.tag = coll.tag;
    }
  }
  return announce(recorder, *thread, *slot, context, Handle(from.parent), event);
}

Handle start_message(Recorder& recorder, int version, Handle context, const abi::Event& from) {
  CommunicatorSlot* slot = recorder.find(context);
  const abi::P2p& p2p = from.p2p;
  if (slot == nullptr || p2p.peer < 0 || p2p.peer >= slot->size.load()) return recorder.stray();
  OperationEvent event{};
  ThreadState* thread = recorder.threads().current();
  event.function = thread != nullptr ? thread->names.function(p2p.function) : function_named(p2p.function);
  // Counted here and not by the writer, so that a dropped event cannot shift later matches.
  event.sequence =
      slot->ordinals.load()[2 * p2p.peer + (event.function == Function::kSend ? 1 : 0)].fetch_add(1, kRelaxed);
  event.peer = p2p.peer;
  event.channels = p2p.channels;
  if (thread != nullptr) event.bytes = p2p.count * thread->names.width(p2p.datatype);
  if (p2p.peer == slot->rank.load(kRelaxed)) {
    event.flags = Operation::kToSelf;
    event.unstamped = true;
    if (version < 7 && !slip(*slot)) slot->stamps_shifted = true;
    // 2.27 spreads the further parts over channels that it does not name. They are told by their time.
    if (version == 4 && !slot->stamps_shifted) event.channels = 1;
  } else if (const std::uint8_t parts = parts_with_data(event.bytes, p2p.channels);
             version < 7 && parts < p2p.channels) {
    event.channels = parts;
    slip(*slot);
  }
  if (thread == nullptr) return drop(recorder, *slot);
  if (version >= 7) event.tag = p2p.tag;
  return announce(recorder, *thread, *slot, context, Handle(from.parent), event);
}

}  // namespace nccl_skew::plugin
