#include "record/assembler.h"

#include <algorithm>
#include <cstring>

namespace nccl_skew::plugin {
namespace {

using trace::Operation;

constexpr std::size_t kMaxSpans = 256;   // channels or phases of one operation
constexpr std::size_t kMaxSpare = 1024;  // finished operations kept for their memory
// Readers may start in mid-stream, so the oldest open operations are written again now and then.
constexpr Nanos kRepeatInterval = 10 * kSecond;
constexpr std::size_t kMaxRepeated = 64;
constexpr std::size_t kMaxTallied = 4096;  // more than a host can launch ahead of its GPU

template <class Event>
Event take(const std::byte*& at) {
  Event event;
  std::memcpy(&event, at, sizeof event);
  at += sizeof event;
  return event;
}

Handle handle_at(const std::byte* at) { return take<Handle>(at); }

void prefetch(const void* from, std::size_t bytes) {
  for (std::size_t line = 0; line < bytes; line += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(from) + line));
}

// Most stamps follow one of their own kind and operation, have no time, and come in order. These two take such a run,
// and leave anything else to the general code. `alike` has the kind and the serial.
bool differs_in_channel_only(const std::byte* at, Handle alike) { return handle_at(at).with(0xff) == alike.with(0xff); }

const std::byte* take_starts(std::vector<trace::ChannelSpan>& spans, Handle alike, const std::byte* at,
                             const std::byte* end) {
  const std::size_t before = spans.size();
  std::size_t size = before;
  for (const std::byte* next = at; next != end && size < kMaxSpans && differs_in_channel_only(next, alike);
       next += sizeof(StampEvent)) {
    ++size;
  }
  spans.resize(size);
  for (trace::ChannelSpan& span : std::span(spans).subspan(before)) {
    const auto event = take<StampEvent>(at);
    span.channel = static_cast<std::uint8_t>(event.handle.detail());
    span.start = event.stamp;
  }
  return at;
}

const std::byte* take_stops(std::span<trace::ChannelSpan> spans, std::uint32_t& stopped, Handle alike,
                            const std::byte* at, const std::byte* end) {
  std::uint32_t next = stopped;
  for (; at != end && next < spans.size() && handle_at(at) == alike.with(spans[next].channel) && !spans[next].stop;
       ++next)
    spans[next].stop = take<StampEvent>(at).stamp;
  stopped = next;
  return at;
}

// The newest match, since a stop soon follows its start.
template <class Items, class Predicate>
auto* find_last(Items& items, Predicate matches) {
  const auto found = std::find_if(items.rbegin(), items.rend(), matches);
  return found == items.rend() ? nullptr : &*found;
}

}  // namespace

Assembler::Assembler(trace::StreamWriter& out)
    : out_(out),
      evidence_(out),
      transfers_(out),
      stalls_(out),
      tallies_(out),
      slots_(kMaxOpenOperations),
      occupant_(kMaxOpenOperations) {}

void Assembler::consume(std::span<const std::byte> events) {
  for (const std::byte* at = events.data(); at != events.data() + events.size();) {
    switch (handle_at(at).kind()) {
      case Kind::kOperation:
        on(take<OperationEvent>(at));
        break;
      case Kind::kTallied:
        on(take<TalliedEvent>(at));
        break;
      case Kind::kPause: {
        const auto pause = take<PauseEvent>(at);
        out_.add(trace::Pause{static_cast<std::uint32_t>(pause.handle.serial()), pause.begin, pause.end, pause.excess});
        break;
      }
      case Kind::kTransfer:
        transfers_.on(take<TransferEvent>(at));
        break;
      case Kind::kStep:
        on(take<StepEvent>(at));
        break;
      case Kind::kTransferStop:
        transfers_.on(take<TransferStopEvent>(at));
        break;
      default:
        at = on_stamps(at, events.data() + events.size());
    }
  }
}

Assembler::OpenOperation* Assembler::find(std::uint64_t serial) {
  const std::size_t index = serial % kMaxOpenOperations;
  return occupant_[index] == serial ? slots_[index].get() : nullptr;
}

Assembler::OpenOperation* Assembler::find_or_open(std::uint64_t serial) {
  return serial <= occupant_[serial % kMaxOpenOperations] ? find(serial) : open_slot(serial);
}

Assembler::OpenOperation* Assembler::open_slot(std::uint64_t serial) {
  const std::size_t index = serial % kMaxOpenOperations;
  Slot& slot = slots_[index];
  if (slot) finish(slot, !will_not_end(*slot));
  newest_ = std::max(newest_, serial);
  if (spare_.empty()) {
    slot = std::make_unique<OpenOperation>();
  } else {
    slot = std::move(spare_.back());
    spare_.pop_back();
    prefetch(slot->record.channels.data(), slot->record.channels.capacity() * sizeof(trace::ChannelSpan));
    if (!spare_.empty()) prefetch(spare_.back().get(), sizeof(OpenOperation));
  }
  ++open_count_;
  slot->record.serial = occupant_[index] = serial;
  return slot.get();
}

void Assembler::on(const OperationEvent& event) {
  if (OpenOperation* open = find_or_open(event.handle.serial())) {
    announce(*open, event);
    if (open->has_ended()) ended_.push_back(open->record.serial);
  } else {  // its slot has moved on, so it is written without stamps
    OpenOperation displaced;
    announce(displaced, event);
    out_.add(displaced.record);
  }
}

void Assembler::on(const TalliedEvent& event) {
  const std::uint64_t serial = event.handle.serial();
  tallied_.resize(kMaxTallied);
  tallies_.add(tallied_[serial % kMaxTallied] = {event.communicator, event.function, event.sequence, 1, serial,
                                                 event.bytes, event.root, event.at, event.at});
  digest_.count(event.gpu, event.bytes, event.at);
}

void Assembler::announce(OpenOperation& open, const OperationEvent& event) {
  Operation& op = open.record;
  op.serial = event.handle.serial();
  op.communicator = event.communicator;
  op.function = event.function;
  op.sequence = event.sequence;
  op.peer = event.peer;
  op.bytes = event.bytes;
  op.algorithm = event.algorithm;
  op.protocol = event.protocol;
  op.flags = event.flags;
  op.planned_channels = event.channels;
  op.batch = event.batch;
  op.tag = event.tag;
  op.cuda_stream = event.stream;
  op.weight = event.weight;
  op.called = event.called;
  op.launched = event.launched;
  op.enqueued = event.enqueued;
  op.seen = std::max(op.seen, event.enqueued);
  open.ordinal = event.ordinal;
  open.holes = event.holes;
  open.gpu = event.gpu;
  open.unstamped = event.unstamped;
  open.shifted = event.shifted;
  open.announced = true;
}

// Takes a run of one operation's stamps, and returns where it ends.
const std::byte* Assembler::on_stamps(const std::byte* at, const std::byte* end) {
  const std::uint64_t serial = handle_at(at).serial();
  OpenOperation* open = find_or_open(serial);
  prefetch(at + std::min<std::ptrdiff_t>(end - at, 1024), 512);  // another core wrote them
  do {
    const auto event = take<StampEvent>(at);
    const RawTime seen = (event.handle.detail() & StampEvent::kTimed) != 0 ? take<RawTime>(at) : RawTime{};
    if (open != nullptr) {
      on(*open, event, seen);
      const Handle alike(event.handle.kind(), 0, serial);
      if (alike.kind() == Kind::kChannel) at = take_starts(open->record.channels, alike, at, end);
      if (alike.kind() == Kind::kChannelStop) at = take_stops(open->record.channels, open->stopped, alike, at, end);
    } else {
      ++strays_;
    }
  } while (at != end && handle_at(at).is_stamp() && handle_at(at).serial() == serial);
  if (open != nullptr) {
    open->shown = false;
    open->idle_checkpoints = 0;
    if (open->has_ended()) ended_.push_back(serial);
  }
  return at;
}

[[gnu::always_inline]] inline void Assembler::on(OpenOperation& open, const StampEvent& event, RawTime seen) {
  if (event.handle.kind() == Kind::kPhase) return on_phase(open, event);

  const bool stop = event.handle.kind() == Kind::kChannelStop;
  if (seen) {
    open.record.seen = std::max(open.record.seen, seen);
    Sighting& best = stop ? open.last_stop : open.first_start;
    const bool read = (event.handle.detail() & StampEvent::kReckoned) == 0;
    if (read && event.stamp && (!best.host || seen - best.host < event.stamp - best.stamp)) best = {event.stamp, seen};
  }
  const auto channel = static_cast<std::uint8_t>(event.handle.detail());
  if (stop) {
    on_stop(open, channel, event.stamp);
  } else if (open.record.channels.size() < kMaxSpans) {
    trace::ChannelSpan& span = open.record.channels.emplace_back();
    span.channel = channel;
    span.start = event.stamp;
  } else {
    ++strays_;
  }
}

[[gnu::always_inline]] inline void Assembler::on_stop(OpenOperation& open, std::uint8_t channel, GpuTime stamp) {
  auto& spans = open.record.channels;
  const auto running = [&](const trace::ChannelSpan& span) { return span.channel == channel && !span.stop; };
  // Channels mostly stop in the order in which they started.
  trace::ChannelSpan* span =
      open.stopped < spans.size() && running(spans[open.stopped]) ? &spans[open.stopped] : find_last(spans, running);
  if (span == nullptr) {
    ++strays_;
    return;
  }
  span->stop = stamp;
  ++open.stopped;
}

void Assembler::on_phase(OpenOperation& open, const StampEvent& event) {
  const std::uint32_t detail = event.handle.detail();
  const auto channel = static_cast<std::uint8_t>(detail);
  const auto phase = static_cast<std::uint8_t>((detail & StampEvent::kPhase) >> 8);
  auto& phases = open.record.phases;
  if ((detail & StampEvent::kPhaseStop) == 0) {
    if (phases.size() < kMaxSpans) phases.push_back({channel, phase, event.stamp, {}});
  } else if (auto* found = find_last(phases, [&](const auto& p) { return p.channel == channel && p.phase == phase; })) {
    found->stop = event.stamp;
  }
}

void Assembler::on(const StepEvent& event) {
  const trace::Transfer* transfer = transfers_.on(event);
  if (transfer == nullptr || event.mark != StepEvent::kArrived || transfer->owner_pid != 0 || event.bytes == 0) return;
  if (OpenOperation* open = find(transfer->operation)) open->last_arrival = std::max(open->last_arrival, event.at);
}

// A communicator's kernels run in order.
bool Assembler::is_passed_over(const Operation& op) const {
  const auto later = last_ended_.find(op.communicator);
  return later != last_ended_.end() && later->second.batch > op.batch;
}

// NCCL may report fewer channels than it planned, or no stop, and any event may have been dropped. None of that may
// look like a hang.
bool Assembler::will_not_end(const OpenOperation& open) const {
  const Operation& op = open.record;
  // Before 2.31 a symmetric kernel plans no channels, and is never stamped.
  if (!open.announced || open.started_have_stopped() || (op.planned_channels == 0 && op.channels.empty())) return true;
  return is_passed_over(op);
}

void Assembler::settle() {
  for (const std::uint64_t serial : ended_) {
    OpenOperation* open = find(serial);
    if (open != nullptr && open->has_ended() && open->awaits_claim()) claim(*open);
    if (open != nullptr && open->has_ended()) finish(slots_[serial % kMaxOpenOperations], false);
  }
  ended_.clear();
}

// `stop` is zero unless every channel has a sound one.
void Assembler::take_evidence(const OpenOperation& open, GpuTime start, GpuTime stop) {
  const Operation& op = open.record;
  evidence_.stamp_preceded(open.gpu, open.first_start.stamp, open.first_start.host);
  evidence_.stamp_preceded(open.gpu, open.last_stop.stamp, open.last_stop.host);
  if (open.shifted) return;  // an earlier operation's stamps need not follow anything of this one's

  // A replayed graph's Coll event comes before its kernel. An eager one comes after the launch, and bounds nothing.
  evidence_.stamp_followed(open.gpu, start,
                           (op.flags & Operation::kGraph) != 0 ? op.enqueued : std::max(op.launched, op.called));
  // In a Simple ring the kernel cannot stop before the proxy has seen its last data arrive.
  if (op.algorithm == Algorithm::kRing && op.protocol == Protocol::kSimple)
    evidence_.stamp_followed(open.gpu, stop, open.last_arrival);
}

void Assembler::finish(Slot& slot, bool abandoned) {
  OpenOperation& open = *slot;
  Operation& op = open.record;
  if (open.announced) {
    if (open.has_placeholders()) open.clear_stamps();
    if (!std::ranges::is_sorted(op.channels, {}, &trace::ChannelSpan::channel))
      std::ranges::sort(op.channels, {}, &trace::ChannelSpan::channel);
    GpuTime start = op.channels.empty() ? GpuTime{} : op.channels.front().start;
    GpuTime last_start;
    GpuTime stop;
    bool sound = open.has_ended();
    for (const trace::ChannelSpan& span : op.channels) {
      start = std::min(start, span.start);
      last_start = std::max(last_start, span.start);
      stop = std::max(stop, span.stop);
      sound = sound && span.stop >= span.start;
    }
    take_evidence(open, start, sound ? stop : GpuTime{});
    if (last_start && !open.shifted) {
      Ended& ended = last_ended_[op.communicator];
      if (open.has_ended() && stop) ended.batch = std::max(ended.batch, op.batch);
      if (open.ordinal != 0 && !open.claimed) ended.polled = std::max({ended.polled, last_start, stop});
    }
    if (abandoned && !open.has_ended()) {
      op.flags |= Operation::kAbandoned;
    } else {
      digest_.add(open.gpu, op, start, stop);
    }
    out_.add(op);
  } else {
    strays_ += op.channels.size() + open.stopped;
  }

  --open_count_;
  if (spare_.size() < kMaxSpare) {
    // The next announcement sets the rest.
    static_cast<Tracking&>(open) = {};
    op.seen = {};
    op.channels.clear();
    op.phases.clear();
    spare_.push_back(std::move(slot));
  }
  slot.reset();
}

void Assembler::show(OpenOperation& open) {
  open.record.flags |= Operation::kOpen;
  out_.add(open.record);
  open.record.flags &= ~Operation::kOpen;
  open.shown = true;
}

void Assembler::checkpoint(bool closed) {
  const bool repeat = now_ - repeated_ >= kRepeatInterval;
  if (repeat) repeated_ = now_;
  std::vector<std::uint64_t> repeated;
  for_each_open([&](Slot& slot) {
    const bool idle = ++slot->idle_checkpoints > 2;
    if (slot->has_placeholders() && !idle) return;
    if (slot->has_placeholders()) claim(*slot);  // with the channels that NCCL has named
    if (idle && (will_not_end(*slot) || slot->has_ended())) return finish(slot, false);
    if (!slot->announced) return;
    const bool again = repeat && repeated.size() < kMaxRepeated;
    if (again) repeated.push_back(slot->record.serial);
    if (again || !slot->shown) show(*slot);
  });
  tallies_.flush(repeat);
  transfers_.checkpoint();
  stalls_.checkpoint(now_, repeat, [&](std::uint64_t serial) -> Stalls::Owner {
    if (!tallied_.empty() && tallied_[serial % kMaxTallied].serial == serial)
      return {true, repeat, &tallied_[serial % kMaxTallied]};
    return {find(serial) != nullptr, std::ranges::count(repeated, serial) > 0};
  });
  for (auto& [communicator, diverted] : diverted_) diverted.pairing.checkpoint();
  evidence_.flush();
  digest_.flush(out_, now_, closed);
}

void Assembler::close(std::uint32_t communicator) {
  for_each_open([&](Slot& slot) {
    if (slot->announced && slot->record.communicator == communicator) finish(slot, !will_not_end(*slot));
  });
  tallies_.close(communicator);
  last_ended_.erase(communicator);
  diverted_.erase(communicator);
}

void Assembler::close_all() {
  for_each_open([&](Slot& slot) { finish(slot, !will_not_end(*slot)); });
  transfers_.close_all();
  stalls_.close_all();
}

}  // namespace nccl_skew::plugin
