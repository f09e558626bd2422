#include "profiler/callbacks.h"

#include <pthread.h>

#include "activity/marks.h"
#include "nccl_skew/sampling.h"

namespace nccl_skew::plugin {
namespace {

using trace::Operation;
constexpr auto kRelaxed = std::memory_order_relaxed;

// A call's handle is made of its time, which saves an event and a look-up. The time's high bits are the detail,
// below these two flags; 14 + 44 bits of nanoseconds last nine years from boot.
constexpr std::uint32_t kCallCaptured = 0x8000;
constexpr std::uint32_t kCallAllToAll = 0x4000;

struct ThreadState {
  QueuePool::Queue* queue;
  Handle launch_context;  // the last launch, until its group of operations has been announced
  RawTime launched;
  std::uint64_t batch;
  bool in_group;
  unsigned stamps;
};

std::atomic<Recorder*> g_recorder{nullptr};
pthread_key_t g_thread_end;
constinit thread_local ThreadState t_state{};

[[gnu::noinline]] bool claim_queue(Recorder& recorder, ThreadState& state) {
  state.queue = recorder.queues().claim();
  if (state.queue != nullptr) pthread_setspecific(g_thread_end, &state);
  return state.queue != nullptr;
}

template <class Event>
bool try_push(Recorder& recorder, ThreadState& state, const Event& event) {
  return (state.queue != nullptr || claim_queue(recorder, state)) && state.queue->push(event);
}

template <class Event>
void push(Recorder& recorder, ThreadState& state, const Event& event) {
  if (!try_push(recorder, state, event)) [[unlikely]] {
    recorder.counters().dropped_events.fetch_add(1, kRelaxed);
  }
}

Handle stray(Recorder& recorder) {
  recorder.counters().stray_events.fetch_add(1, kRelaxed);
  return {};
}

// Low channels, which every small collective has, are always timed. Of the rest, one in sixteen is.
void push_stamp(Recorder& recorder, Handle handle, std::uint64_t stamp) {
  ThreadState& state = t_state;
  const bool timed = handle.kind() != Kind::kPhase && (handle.detail() < 2 || ++state.stamps % 16 == 0);
  push(recorder, state, StampEvent{handle, {static_cast<Nanos>(stamp)}, timed ? raw_now() : RawTime{}});
}

// After a send to self, NCCL looks for each operation's stamps in an earlier one's slot. Once that is a Broadcast's,
// which has none, destroying the communicator hangs. So no operation from here on may ask for stamps.
void guard_broadcast(Recorder& recorder, Handle context) {
  int* mask = recorder.counters().guarded_mask.load();
  const CommunicatorSlot* slot = recorder.find(context);
  if (mask == nullptr || slot == nullptr || !slot->sent_to_self.load()) return;
  recorder.counters().stamps_withdrawn = true;
  __atomic_fetch_and(mask, ~static_cast<int>(abi::kKernelCh), __ATOMIC_SEQ_CST);
}

Handle start_call(Recorder& recorder, Handle context, const char* function, bool captured) {
  const Function named = function_named(function);
  if (named == Function::kBroadcast) guard_broadcast(recorder, context);
  if (named == Function::kBroadcast && !captured) recorder.counters().hidden_broadcasts.fetch_add(1, kRelaxed);
  if (captured) recorder.counters().graph_seen.store(true, kRelaxed);
  const auto now = static_cast<std::uint64_t>(raw_now().ns);
  const std::uint32_t flags = (captured ? kCallCaptured : 0) | (named == Function::kAllToAll ? kCallAllToAll : 0);
  return {Kind::kCall, flags | (now >> Handle::kSerialBits & (kCallAllToAll - 1)), now};
}

// Fills in what collectives, sends and receives have in common.
Handle announce(Recorder& recorder, CommunicatorSlot& slot, Handle context, Handle call, OperationEvent event) {
  ThreadState& state = t_state;
  Counters& counters = recorder.counters();
  const std::uint64_t serial = counters.operations.fetch_add(1, kRelaxed) + 1;
  event.handle = {Kind::kOperation, sampling::operation_lot(slot.id.load(kRelaxed), event.function, event.sequence),
                  serial};
  event.communicator = static_cast<std::uint32_t>(context.serial());
  event.gpu = slot.gpu.load(kRelaxed);
  if (state.batch == 0 || !state.in_group) state.batch = serial;
  event.batch = state.batch;
  event.enqueued = raw_now();
  if (marking()) [[unlikely]] {
    mark_operation(slot.id.load(kRelaxed), slot.rank.load(kRelaxed), event.function, event.sequence, event.peer);
  }
  if (counters.stamps_withdrawn.load(kRelaxed)) event.channels = 0;  // so none are waited for

  const std::uint32_t detail = call.kind() == Kind::kCall ? call.detail() : 0;
  if ((detail & kCallAllToAll) != 0) event.flags |= Operation::kPartOfAllToAll;
  if ((detail & kCallCaptured) != 0) {
    event.flags |= Operation::kGraph;
  } else {
    if (state.launch_context == context) event.launched = state.launched;
    if (call.kind() == Kind::kCall) {
      event.called = {
          static_cast<Nanos>(std::uint64_t{detail & (kCallAllToAll - 1)} << Handle::kSerialBits | call.serial())};
      if (event.function == Function::kBroadcast) counters.hidden_broadcasts.fetch_sub(1, kRelaxed);
    }
  }
  if (!try_push(recorder, state, event)) {
    counters.dropped_operations.fetch_add(1, kRelaxed);
  }
  return event.handle;
}

template <int kVersion>
Handle start_collective(Recorder& recorder, Handle context, const abi::Event& from, bool copy_engine) {
  CommunicatorSlot* slot = recorder.find(context);
  if (slot == nullptr) return stray(recorder);
  const abi::Coll& coll = from.coll;
  OperationEvent event{};
  event.function = function_named(coll.function);
  event.sequence = coll.sequence;
  event.bytes = coll.count * element_bytes(coll.datatype);
  event.peer = coll.root;
  if (copy_engine) {
    event.flags = Operation::kCopyEngine;
  } else {
    event.algorithm = algorithm_named(coll.algorithm);
    event.protocol = protocol_named(coll.protocol);
    event.channels = coll.channels;
    if constexpr (kVersion >= 7) {
      event.flags = coll.symmetric ? std::uint32_t{Operation::kSymmetric} : 0;
      event.tag = coll.tag;
    }
  }
  return announce(recorder, *slot, context, Handle(from.parent), event);
}

template <int kVersion>
Handle start_message(Recorder& recorder, Handle context, const abi::Event& from) {
  CommunicatorSlot* slot = recorder.find(context);
  const abi::P2p& p2p = from.p2p;
  if (slot == nullptr || p2p.peer < 0 || p2p.peer >= slot->size.load()) return stray(recorder);
  OperationEvent event{};
  event.function = function_named(p2p.function);
  // Counted here and not by the writer, so that a dropped event cannot shift later matches.
  event.sequence =
      slot->ordinals.load()[2 * p2p.peer + (event.function == Function::kSend ? 1 : 0)].fetch_add(1, kRelaxed);
  event.bytes = p2p.count * element_bytes(p2p.datatype);
  event.peer = p2p.peer;
  event.channels = p2p.channels;
  if (p2p.peer == slot->rank.load(kRelaxed)) {
    event.flags = Operation::kToSelf;
    slot->sent_to_self = true;
  }
  if constexpr (kVersion >= 7) event.tag = p2p.tag;
  return announce(recorder, *slot, context, Handle(from.parent), event);
}

// With PXN the parent is another process's handle. It is a number like ours, so it is kept for the tool to join.
Handle start_transfer(Recorder& recorder, const abi::Event& from) {
  const Handle operation(from.parent);
  if (operation.kind() != Kind::kOperation) return {};
  const abi::ProxyOp& proxy = from.proxy_op;
  const Handle handle(Kind::kTransfer, sampling::transfer_lot(operation.detail(), proxy.channel),
                      recorder.counters().transfers.fetch_add(1, kRelaxed) + 1);
  push(recorder, t_state,
       TransferEvent{handle, operation.serial(), proxy.pid == recorder.pid() ? 0 : proxy.pid, proxy.peer,
                     static_cast<std::uint32_t>(proxy.steps), proxy.channel, proxy.is_send != 0});
  return handle;
}

// NCCL makes no further calls about an event with a null handle, so an unsampled step costs only this.
Handle start_step(Recorder& recorder, Handle transfer, int step) {
  const auto index = static_cast<std::uint32_t>(step);
  const bool kept = transfer.kind() == Kind::kTransfer && index <= 0xffff &&
                    sampling::keeps(transfer.detail(), index, recorder.counters().sampling_shift.load(kRelaxed));
  return kept ? Handle(Kind::kStep, index, transfer.serial()) : Handle();
}

Handle start_stamp(Recorder& recorder, bool parent_fits, Handle handle, std::uint64_t stamp) {
  if (!parent_fits) return stray(recorder);
  push_stamp(recorder, handle, stamp);
  return handle;
}

template <int kVersion>
Handle start(Recorder& recorder, Handle context, const abi::Event& event) {
  const Handle parent(event.parent);
  switch (kVersion == 4 ? event.type_v4 : event.type) {
    case abi::kKernelCh:
      return start_stamp(recorder, parent.kind() == Kind::kOperation,
                         {Kind::kChannel, event.kernel.channel, parent.serial()}, event.kernel.timer);
    case abi::kProxyStep:
      return start_step(recorder, parent, event.step);
    case abi::kProxyOp:
      return start_transfer(recorder, event);
    case abi::kColl:
      return start_collective<kVersion>(recorder, context, event, false);
    case abi::kCopyEngineColl:
      return kVersion >= 6 ? start_collective<kVersion>(recorder, context, event, true) : Handle();
    case abi::kP2p:
      return start_message<kVersion>(recorder, context, event);
    case abi::kCollApi:
      return start_call(recorder, context, event.coll_call.function, event.coll_call.captured);
    case abi::kP2pApi:
      return start_call(recorder, context, event.p2p_call.function, event.p2p_call.captured);
    case abi::kKernelLaunch:
      t_state.launch_context = context;
      t_state.launched = raw_now();
      return {};
    case abi::kGroup:
      t_state.batch = 0;
      t_state.in_group = true;
      return {Kind::kGroup, 0, recorder.counters().operations.load(kRelaxed)};
    case abi::kKernelPhase:
      if (kVersion < 7) return {};
      return start_stamp(recorder, parent.kind() == Kind::kChannel,
                         {Kind::kPhase, event.phase.channel | (event.phase.phase & 0x7fU) << 8, parent.serial()},
                         event.phase.timer);
    default:
      return {};
  }
}

void mark_step(Recorder& recorder, Handle step, int state, std::uint64_t bytes) {
  const auto size = static_cast<std::uint32_t>(bytes);
  switch (state) {
    case abi::kSendReady:
      return push(recorder, t_state, StepEvent{step, raw_now(), 0, StepEvent::kReady});
    case abi::kSendPosted:
      return push(recorder, t_state, StepEvent{step, {}, size, StepEvent::kSent});
    case abi::kRecvPosted:
      return push(recorder, t_state, StepEvent{step, raw_now(), 0, StepEvent::kPosted});
    case abi::kRecvArrived:
      return push(recorder, t_state, StepEvent{step, raw_now(), size, StepEvent::kArrived});
    default:
      return;
  }
}

}  // namespace

template <int kVersion>
abi::Result start_event(void* context, void** handle, abi::Event* event) {
  Recorder* recorder = g_recorder.load(std::memory_order_acquire);
  if (handle == nullptr) return abi::kSuccess;
  *handle =
      recorder != nullptr && event != nullptr ? start<kVersion>(*recorder, Handle(context), *event).pointer() : nullptr;
  return abi::kSuccess;
}
template abi::Result start_event<4>(void*, void**, abi::Event*);
template abi::Result start_event<5>(void*, void**, abi::Event*);
template abi::Result start_event<6>(void*, void**, abi::Event*);
template abi::Result start_event<7>(void*, void**, abi::Event*);

abi::Result stop_event(void* pointer) {
  const Handle handle(pointer);
  Recorder* recorder = g_recorder.load(std::memory_order_acquire);
  if (recorder == nullptr) return abi::kSuccess;
  if (handle.kind() == Kind::kStep) {
    push(*recorder, t_state, StepEvent{handle, raw_now(), 0, StepEvent::kDone});
  } else if (handle.kind() == Kind::kTransfer) {
    push(*recorder, t_state, TransferStopEvent{handle.as(Kind::kTransferStop)});
  } else if (handle.kind() == Kind::kGroup) {
    t_state.in_group = false;
    t_state.launch_context = {};
  }
  return abi::kSuccess;
}

abi::Result record_state(void* pointer, int state, abi::StateArgument* argument) {
  const Handle handle(pointer);
  Recorder* recorder = g_recorder.load(std::memory_order_acquire);
  if (recorder == nullptr) return abi::kSuccess;
  const std::uint64_t value = argument != nullptr && handle.kind() >= Kind::kChannel ? *argument : 0;
  if (handle.kind() == Kind::kChannel && state == abi::kKernelChStop) {
    push_stamp(*recorder, handle.as(Kind::kChannelStop), value);
  } else if (handle.kind() == Kind::kStep) {
    mark_step(*recorder, handle, state, value);
  } else if (handle.kind() == Kind::kPhase && state == abi::kKernelPhaseStop) {
    push_stamp(*recorder, {Kind::kPhase, handle.detail() | StampEvent::kPhaseStop, handle.serial()}, value);
  }
  return abi::kSuccess;
}

void attach_callbacks(Recorder* recorder) {
  [[maybe_unused]] static const int created = pthread_key_create(&g_thread_end, [](void* state) {
    if (auto* queue = std::exchange(static_cast<ThreadState*>(state)->queue, nullptr)) queue->release();
  });
  t_state = {};
  g_recorder.store(recorder, std::memory_order_release);
}

}  // namespace nccl_skew::plugin
