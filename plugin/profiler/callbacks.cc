#include "profiler/callbacks.h"

#include <utility>

#include "nccl_skew/sampling.h"
#include "net/carrier.h"
#include "profiler/chain.h"
#include "profiler/operations.h"

namespace nccl_skew::plugin {
namespace {

// At most one is set, so that a job with no second profiler pays nothing for the possibility.
std::atomic<Recorder*> g_recorder{nullptr};
std::atomic<Chain*> g_chain{nullptr};

template <class Event>
[[gnu::always_inline]] inline void push(Recorder& recorder, ThreadState* thread, const Event& event) {
  if (thread == nullptr || !thread->queue->push(event)) [[unlikely]] {
    recorder.counters().dropped_events.fetch_add(1, kRelaxed);
  }
}

// Reading the clock is most of a callback's cost, so only a few stamps each millisecond are timed. Stops get more,
// since by then the polling thread is awake and prompt. An operation's first start and first stop always get a time,
// which is reckoned from the GPU's own timer when a stamp shortly before them was timed.
constexpr std::array<std::uint32_t, 2> kTimedEachMillisecond{2, 4};
constexpr Nanos kLongestReckoning = 500 * kMicrosecond;

constexpr std::size_t edge_of(Handle stamp) { return stamp.kind() == Kind::kChannelStop ? 1 : 0; }

bool goes_untimed(const ThreadState& thread, Handle stamp) { return thread.untimed[edge_of(stamp)] == stamp.serial(); }

[[gnu::noinline]] abi::Result push_any_stamp(Recorder& recorder, Handle handle, GpuTime stamp) {
  ThreadState* thread = recorder.threads().current();
  if (thread == nullptr || goes_untimed(*thread, handle)) {
    push(recorder, thread, StampEvent{handle, stamp});
    return abi::kSuccess;
  }
  ThreadState::Edge& edge = thread->edges[edge_of(handle)];
  thread->queue->warm();
  const Nanos since = stamp - edge.timed;
  TimedStampEvent event{{handle.with(StampEvent::kTimed), stamp}};
  if (edge.allowance == 0 && edge.timed && since > 0 && since < kLongestReckoning) {
    event.stamped.handle = event.stamped.handle.with(StampEvent::kReckoned);
    event.seen = edge.timed_at + since;
  } else {
    event.seen = edge.timed_at = raw_now();
    edge.timed = stamp;
    if (event.seen - edge.allowed_at > kMillisecond) {
      edge.allowed_at = event.seen;
      edge.allowance = kTimedEachMillisecond[edge_of(handle)];
    }
    if (edge.allowance > 0) --edge.allowance;
  }
  thread->untimed[edge_of(handle)] = edge.allowance == 0 ? handle.serial() : 0;
  push(recorder, thread, event);
  return abi::kSuccess;
}

// Most callbacks end here, with no further call and no pointer to follow.
[[gnu::always_inline]] inline abi::Result push_stamp(Recorder& recorder, Handle handle, std::uint64_t value) {
  const GpuTime stamp{static_cast<Nanos>(value)};
  Threads& threads = recorder.threads();
  const std::size_t place = Threads::likely_place();
  const bool done = threads.is_at(place) && goes_untimed(threads.state_at(place), handle) &&
                    threads.queue_at(place).push_if_room(StampEvent{handle, stamp});
  return done ? abi::kSuccess : push_any_stamp(recorder, handle, stamp);
}

void push_phase(Recorder& recorder, Handle handle, std::uint64_t stamp) {
  push(recorder, recorder.threads().current(), StampEvent{handle, {static_cast<Nanos>(stamp)}});
}

// With PXN the parent is another process's handle. It is a number like ours, so it is kept for the tool to join.
// The writer hears only of a transfer that has a sampled step.
[[gnu::always_inline]] inline Handle start_transfer(Recorder& recorder, const abi::Event& from) {
  const Handle operation(from.parent);
  ThreadState* thread = recorder.threads().current();
  if ((operation.kind() != Kind::kOperation && operation.kind() != Kind::kTallied) || thread == nullptr) return {};
  const abi::ProxyOp& proxy = from.proxy_op;
  const Progress::Transfer transfer{operation.serial(), proxy.pid == recorder.pid() ? 0 : proxy.pid,
                                    proxy.peer,         static_cast<std::uint32_t>(proxy.steps),
                                    proxy.channel,      proxy.is_send != 0};
  const std::uint64_t serial = g_progress.open(thread->transfers, transfer);
  const std::uint32_t lot = sampling::transfer_lot(operation.detail(), proxy.channel);
  if (operation.kind() == Kind::kTallied ||
      !sampling::keeps_any(lot, transfer.steps, recorder.counters().sampling_shift.load(kRelaxed)))
    return {Kind::kUnsampledTransfer, 0, serial};
  const Handle handle(Kind::kTransfer, lot, serial);
  push(recorder, thread,
       TransferEvent{handle, transfer.operation, transfer.owner_pid, transfer.peer, transfer.steps, transfer.channel,
                     transfer.send});
  return handle;
}

// An unsampled step's handle has its transfer's place in the upper half, and its number plus one in the lower.
constexpr std::uint64_t kUnsampledSteps = Handle(Kind::kUnsampledStep, 0, 0).bits();

Handle unsampled_step(Handle transfer, int step) {
  return Handle::of_bits(kUnsampledSteps | (transfer.serial() % Progress::kPlaces) << 32 |
                         (static_cast<std::uint32_t>(step) + 1U));
}

// False for a handle of another kind.
[[gnu::always_inline]] inline bool count_unsampled(Handle handle, unsigned state) {
  const auto place = static_cast<std::uint32_t>((handle.bits() >> 32) - (kUnsampledSteps >> 32));
  if (place >= Progress::kPlaces || state >= Progress::kStepStates) [[unlikely]] {
    return false;
  }
  g_progress.reach(place, state, static_cast<std::uint32_t>(handle.bits()));
  return true;
}

Handle start_step(Recorder& recorder, Handle transfer, int step) {
  if (transfer.kind() == Kind::kUnsampledTransfer) return unsampled_step(transfer, step);
  if (transfer.kind() != Kind::kTransfer) return {};
  const auto index = static_cast<std::uint32_t>(step);
  Counters& counters = recorder.counters();
  const bool kept = index <= 0xffff &&
                    sampling::keeps(transfer.detail(), index, counters.sampling_shift.load(kRelaxed)) &&
                    counters.steps_left.load(kRelaxed) > 0 && counters.steps_left.fetch_sub(1, kRelaxed) > 0;
  return kept ? Handle(Kind::kStep, index, transfer.serial()) : unsampled_step(transfer, step);
}

// The detail of a group of calls, which tells it from a group of operations.
constexpr std::uint32_t kOfCalls = 1;

Handle start_calls(Recorder& recorder) {
  ThreadState* thread = recorder.threads().current();
  if (thread == nullptr) {
    recorder.bursts().give_up();
    return {};
  }
  thread->broadcast_root = -1;
  thread->launches.store(true, kRelaxed);
  thread->entered = thread->entered || recorder.bursts().enter();
  return thread->entered ? Handle(Kind::kGroup, kOfCalls, 0) : Handle();
}

Handle channel_of(const abi::Event& event) {
  return {Kind::kChannel, event.kernel.channel, Handle(event.parent).serial()};
}

template <int kVersion>
Handle start(Recorder& recorder, Handle context, const abi::Event& event) {
  const Handle parent(event.parent);
  switch (kVersion == 4 ? event.type_v4 : event.type) {
    case abi::kKernelCh:
      if (parent.kind() != Kind::kOperation) return recorder.stray();
      push_stamp(recorder, channel_of(event), event.kernel.timer);
      return channel_of(event);
    case abi::kProxyStep:
      return start_step(recorder, parent, event.step);
    case abi::kProxyOp:
      return start_transfer(recorder, event);
    case abi::kColl:
      return start_collective(recorder, kVersion, context, event, false);
    case abi::kCopyEngineColl:
      return kVersion >= 6 ? start_collective(recorder, kVersion, context, event, true) : Handle();
    case abi::kP2p:
      return start_message(recorder, kVersion, context, event);
    case abi::kCollApi:
      return start_call(recorder, context, event.coll_call, false);
    case abi::kP2pApi:
      return start_call(
          recorder, context,
          {.function = event.p2p_call.function, .stream = event.p2p_call.stream, .captured = event.p2p_call.captured},
          true);
    case abi::kGroupApi:
      return start_calls(recorder);
    case abi::kKernelLaunch:
      if (ThreadState* thread = recorder.threads().current()) {
        thread->launching.context = context;
        thread->launching.launched = raw_now();
        thread->launches.store(true, kRelaxed);
      }
      return {};
    case abi::kGroup:
      if (ThreadState* thread = recorder.threads().current()) {
        thread->launching.batch = 0;
        thread->launching.in_group = true;
      }
      return {Kind::kGroup, 0, 0};
    case abi::kKernelPhase: {
      if (kVersion < 7) return {};
      if (parent.kind() != Kind::kChannel) return recorder.stray();
      const Handle phase(Kind::kPhase, event.phase.channel | (event.phase.phase << 8 & StampEvent::kPhase),
                         parent.serial());
      push_phase(recorder, phase, event.phase.timer);
      return phase;
    }
    default:
      return {};
  }
}

template <int kVersion>
[[gnu::noinline]] abi::Result start_any(void* context, void** handle, abi::Event* event) {
  if (handle == nullptr) return abi::kSuccess;
  *handle = nullptr;
  if (event == nullptr) return abi::kSuccess;
  if (Recorder* recorder = g_recorder.load(std::memory_order_acquire)) {
    *handle = start<kVersion>(*recorder, Handle(context), *event).pointer();
  } else if (Chain* chain = g_chain.load(std::memory_order_acquire)) {
    *handle = chain->start(Handle(context), *event, start<kVersion>).pointer();
  }
  return abi::kSuccess;
}

[[gnu::noinline]] abi::Result start_own_transfer(Recorder& recorder, void** handle, const abi::Event& event) {
  *handle = start_transfer(recorder, event).pointer();
  return abi::kSuccess;
}

[[gnu::noinline]] abi::Result mark_step(Recorder& recorder, Handle step, StepEvent::Mark mark, std::uint64_t bytes) {
  constexpr std::array<unsigned, 5> kStates{abi::kSendReady, abi::kSendPosted, abi::kRecvPosted, abi::kRecvArrived,
                                            Progress::kDone};
  g_progress.reach(step.serial() % Progress::kPlaces, kStates[mark], step.detail() + 1);
  const RawTime at = mark != StepEvent::kSent ? raw_now() : RawTime{};
  const Post post = mark == StepEvent::kSent || mark == StepEvent::kPosted ? last_post() : Post{};
  push(recorder, recorder.threads().current(),
       StepEvent{step, at, static_cast<std::uint32_t>(bytes), post.nic, mark, post.port});
  return abi::kSuccess;
}

[[gnu::noinline]] abi::Result stop_transfer_or_group(Recorder& recorder, Handle handle) {
  ThreadState* thread = recorder.threads().current();
  if (handle.kind() == Kind::kTransfer) {
    push(recorder, thread, TransferStopEvent{handle.as(Kind::kTransferStop)});
    g_progress.close(handle.serial());
  } else if (thread != nullptr && handle.detail() != kOfCalls) {
    thread->launching = {};
  } else if (thread != nullptr && std::exchange(thread->entered, false)) {
    recorder.bursts().leave();
  }
  return abi::kSuccess;
}

// For what the writer never hears of. False for anything else.
[[gnu::always_inline]] inline bool stop_unsampled(Handle handle) {
  if (count_unsampled(handle, Progress::kDone)) [[likely]] {
    return true;
  }
  if (handle.kind() != Kind::kUnsampledTransfer) return false;
  g_progress.close(handle.serial());
  return true;
}

[[gnu::always_inline]] inline abi::Result stop(Recorder& recorder, Handle handle) {
  if (handle.kind() == Kind::kStep) return mark_step(recorder, handle, StepEvent::kDone, 0);
  const bool matters = handle.kind() == Kind::kTransfer || handle.kind() == Kind::kGroup;
  return matters ? stop_transfer_or_group(recorder, handle) : abi::kSuccess;
}

[[gnu::noinline]] abi::Result stop_phase(Recorder& recorder, Handle phase, std::uint64_t stamp) {
  push_phase(recorder, {Kind::kPhase, (phase.detail() & ~StampEvent::kTimed) | StampEvent::kPhaseStop, phase.serial()},
             stamp);
  return abi::kSuccess;
}

[[gnu::always_inline]] inline abi::Result record(Recorder& recorder, Handle handle, int state,
                                                 const abi::StateArgument* argument) {
  const auto stamp = [&] { return argument != nullptr ? *argument : 0; };
  if (handle.kind() == Kind::kChannel && state == abi::kKernelChStop)
    return push_stamp(recorder, {Kind::kChannelStop, handle.detail() & 0xff, handle.serial()}, stamp());
  if (handle.kind() == Kind::kStep) {
    if (state == abi::kSendReady) return mark_step(recorder, handle, StepEvent::kReady, 0);
    if (state == abi::kSendPosted) return mark_step(recorder, handle, StepEvent::kSent, stamp());
    if (state == abi::kRecvPosted) return mark_step(recorder, handle, StepEvent::kPosted, 0);
    if (state == abi::kRecvArrived) return mark_step(recorder, handle, StepEvent::kArrived, stamp());
  } else if (handle.kind() == Kind::kPhase && state == abi::kKernelPhaseStop) {
    return stop_phase(recorder, handle, stamp());
  }
  return abi::kSuccess;
}

[[gnu::noinline]] abi::Result stop_chained(Handle handle) {
  Chain* chain = g_chain.load(std::memory_order_acquire);
  if (chain == nullptr) return abi::kSuccess;
  const Handle own = chain->stop(handle);
  return chain->recorder() != nullptr && !stop_unsampled(own) ? stop(*chain->recorder(), own) : abi::kSuccess;
}

[[gnu::noinline]] abi::Result record_chained(Handle handle, int state, abi::StateArgument* argument) {
  Chain* chain = g_chain.load(std::memory_order_acquire);
  if (chain == nullptr) return abi::kSuccess;
  const Handle own = chain->record_state(handle, state, argument);
  return chain->recorder() != nullptr && !count_unsampled(own, state) ? record(*chain->recorder(), own, state, argument)
                                                                      : abi::kSuccess;
}

}  // namespace

// Steps and stamps are nearly all events. They are dealt with before anything needs a stack frame, and a step with no
// jump, within one cache line of code.
template <int kVersion>
[[gnu::aligned(64)]] abi::Result start_event(void* context, void** handle, abi::Event* event) {
  if (handle == nullptr || event == nullptr) [[unlikely]] {
    return start_any<kVersion>(context, handle, event);
  }
  const std::uint64_t type = kVersion == 4 ? event->type_v4 : event->type;
  if (type == abi::kProxyStep && Handle(event->parent).kind() == Kind::kUnsampledTransfer) [[likely]] {
    *handle = unsampled_step(Handle(event->parent), event->step).pointer();
    return abi::kSuccess;
  }
  if (Recorder* recorder = g_recorder.load(std::memory_order_acquire)) [[likely]] {
    if (type == abi::kKernelCh && Handle(event->parent).kind() == Kind::kOperation) [[likely]] {
      const Handle channel = channel_of(*event);
      *handle = channel.pointer();
      return push_stamp(*recorder, channel, event->kernel.timer);
    }
    if (type == abi::kProxyOp) return start_own_transfer(*recorder, handle, *event);
  }
  return start_any<kVersion>(context, handle, event);
}
template abi::Result start_event<4>(void*, void**, abi::Event*);
template abi::Result start_event<5>(void*, void**, abi::Event*);
template abi::Result start_event<6>(void*, void**, abi::Event*);
template abi::Result start_event<7>(void*, void**, abi::Event*);

[[gnu::aligned(64)]] abi::Result stop_event(void* handle) {
  if (stop_unsampled(Handle(handle))) return abi::kSuccess;
  if (Handle(handle).kind() == Kind::kChannel) return abi::kSuccess;  // its stamp came as a state
  Recorder* recorder = g_recorder.load(std::memory_order_acquire);
  return recorder != nullptr ? stop(*recorder, Handle(handle)) : stop_chained(Handle(handle));
}

[[gnu::aligned(64)]] abi::Result record_state(void* handle, int state, abi::StateArgument* argument) {
  if (count_unsampled(Handle(handle), state)) return abi::kSuccess;
  Recorder* recorder = g_recorder.load(std::memory_order_acquire);
  return recorder != nullptr ? record(*recorder, Handle(handle), state, argument)
                             : record_chained(Handle(handle), state, argument);
}

void attach_callbacks(Recorder* recorder, Chain* chain) {
  g_recorder.store(chain == nullptr ? recorder : nullptr, std::memory_order_release);
  g_chain.store(chain, std::memory_order_release);
}

}  // namespace nccl_skew::plugin
