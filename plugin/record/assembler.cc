#include "record/assembler.h"

#include <algorithm>
#include <cstring>

namespace nccl_skew::plugin {
namespace {

using trace::Operation;

constexpr std::size_t kMaxSpans = 256;       // channels or phases of one operation
constexpr std::size_t kMaxSpare = 1024;      // finished operations kept for their memory
constexpr std::size_t kMaxStepsKept = 4096;  // of one transfer, before a record is written and another begun
constexpr Nanos kTransferPatience = 600 * kSecond;

// The newest match, since a stop soon follows its start.
template <class Items, class Predicate>
auto* find_last(Items& items, Predicate matches) {
  const auto found = std::find_if(items.rbegin(), items.rend(), matches);
  return found == items.rend() ? nullptr : &*found;
}

}  // namespace

Assembler::Assembler(trace::StreamWriter& out, bool stamped)
    : out_(out), evidence_(out), stamped_(stamped), slots_(kMaxOpenOperations), occupant_(kMaxOpenOperations) {}

template <class Event>
void Assembler::take(std::span<const std::byte>& events) {
  Event event;
  std::memcpy(&event, events.data(), sizeof event);
  events = events.subspan(sizeof event);
  on(event);
}

void Assembler::consume(std::span<const std::byte> events) {
  while (!events.empty()) {
    Handle handle;
    std::memcpy(&handle, events.data(), sizeof handle);
    switch (handle.kind()) {
      case Kind::kOperation:
        take<OperationEvent>(events);
        break;
      case Kind::kTransfer:
        take<TransferEvent>(events);
        break;
      case Kind::kStep:
        take<StepEvent>(events);
        break;
      case Kind::kTransferStop:
        take<TransferStopEvent>(events);
        break;
      default:
        take<StampEvent>(events);
    }
  }
}

Assembler::OpenOperation* Assembler::find(std::uint64_t serial) {
  const std::size_t index = serial % kMaxOpenOperations;
  return occupant_[index] == serial ? slots_[index].get() : nullptr;
}

Assembler::OpenOperation* Assembler::find_or_open(std::uint64_t serial) {
  const std::size_t index = serial % kMaxOpenOperations;
  if (serial <= occupant_[index]) return find(serial);
  Slot& slot = slots_[index];
  if (slot) finish(slot);
  if (spare_.empty()) {
    slot = std::make_unique<OpenOperation>();
  } else {
    slot = std::move(spare_.back());
    spare_.pop_back();
  }
  ++open_count_;
  slot->record.serial = occupant_[index] = serial;
  return slot.get();
}

void Assembler::on(const OperationEvent& event) {
  OpenOperation* open = find_or_open(event.handle.serial());
  OpenOperation displaced;  // when its slot has moved on, it is still written, without stamps
  if (open == nullptr) open = &displaced;
  Operation& op = open->record;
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
  op.called = event.called;
  op.launched = event.launched;
  op.enqueued = event.enqueued;
  op.seen = std::max(op.seen, event.enqueued);
  open->gpu = event.gpu;
  open->announced = true;
  if (open == &displaced) {
    out_.add(op);
  } else if (has_ended(*open)) {
    ended_.push_back(op.serial);
  }
}

void Assembler::on(const StampEvent& event) {
  OpenOperation* open = find_or_open(event.handle.serial());
  if (open == nullptr) {
    ++strays_;
    return;
  }
  open->shown = false;
  open->idle_checkpoints = 0;
  open->record.seen = std::max(open->record.seen, event.seen);
  if (event.handle.kind() == Kind::kPhase) return on_phase(*open, event);

  const bool stop = event.handle.kind() == Kind::kChannelStop;
  Sighting& best = stop ? open->last_stop : open->first_start;
  if (event.seen && event.stamp && (!best.host || event.seen - best.host < event.stamp - best.stamp)) {
    best = {event.stamp, event.seen};
  }

  const auto channel = static_cast<std::uint8_t>(event.handle.detail());
  auto& spans = open->record.channels;
  if (!stop) {
    if (spans.size() < kMaxSpans) spans.push_back({channel, event.stamp, {}});
    return;
  }
  const auto running = [&](const trace::ChannelSpan& span) { return span.channel == channel && !span.stop; };
  // Channels mostly stop in the order in which they started.
  trace::ChannelSpan* span =
      open->stopped < spans.size() && running(spans[open->stopped]) ? &spans[open->stopped] : find_last(spans, running);
  if (span == nullptr) {
    ++strays_;
    return;
  }
  span->stop = event.stamp;
  ++open->stopped;
  if (has_ended(*open)) ended_.push_back(open->record.serial);
}

void Assembler::on_phase(OpenOperation& open, const StampEvent& event) {
  const std::uint32_t detail = event.handle.detail();
  const auto channel = static_cast<std::uint8_t>(detail);
  const auto phase = static_cast<std::uint8_t>((detail & ~StampEvent::kPhaseStop) >> 8);
  auto& phases = open.record.phases;
  if ((detail & StampEvent::kPhaseStop) == 0) {
    if (phases.size() < kMaxSpans) phases.push_back({channel, phase, event.stamp, {}});
  } else if (auto* found = find_last(phases, [&](const auto& p) { return p.channel == channel && p.phase == phase; })) {
    found->stop = event.stamp;
  }
}

void Assembler::on(const TransferEvent& event) {
  if (transfers_.size() >= kMaxOpenTransfers) {
    ++strays_;
    return;
  }
  transfers_[event.handle.serial()] = {
      {event.operation, event.owner_pid, event.peer, event.channel, event.send, event.steps, {}}, now_};
}

void Assembler::on(const StepEvent& event) {
  const auto found = transfers_.find(event.handle.serial());
  if (found == transfers_.end()) {
    ++strays_;
    return;
  }
  trace::Transfer& transfer = found->second.record;
  found->second.changed = now_;
  auto& steps = transfer.steps;
  // NCCL has at most 8 steps of a transfer in flight.
  std::span recent = std::span(steps).last(std::min<std::size_t>(steps.size(), 16));
  trace::Step* step = find_last(recent, [&](const trace::Step& s) { return s.index == event.handle.detail(); });
  if (step == nullptr) {
    if (event.mark != StepEvent::kReady && event.mark != StepEvent::kPosted) return;
    if (++steps_ > step_allowance_) return;
    if (steps.size() >= kMaxStepsKept) {
      trace::Transfer full = transfer;
      full.steps.resize(steps.size() - recent.size());
      out_.add(full);
      steps.erase(steps.begin(), steps.end() - std::ssize(recent));
    }
    steps.push_back({event.handle.detail(), 0, event.at, {}});
    return;
  }
  // kReady comes again each time NCCL retries a send. The first one counts.
  if (event.mark == StepEvent::kSent || event.mark == StepEvent::kArrived) step->bytes = event.bytes;
  if (event.mark == (transfer.send ? StepEvent::kDone : StepEvent::kArrived)) step->ended = event.at;
  if (event.mark == StepEvent::kArrived && transfer.owner_pid == 0 && event.bytes > 0) {
    if (OpenOperation* open = find(transfer.operation)) open->last_arrival = std::max(open->last_arrival, event.at);
  }
}

void Assembler::on(const TransferStopEvent& event) {
  if (const auto node = transfers_.extract(event.handle.serial())) finish(node.mapped());
}

bool Assembler::has_ended(const OpenOperation& open) const {
  const Operation& op = open.record;
  if (!open.announced) return false;
  if (!stamped_ || (op.flags & (Operation::kCopyEngine | Operation::kToSelf)) != 0) return true;
  return open.stopped >= std::max<std::size_t>({op.planned_channels, op.channels.size(), 1});
}

void Assembler::settle() {
  for (const std::uint64_t serial : ended_) {
    const OpenOperation* open = find(serial);
    if (open != nullptr && has_ended(*open)) finish(slots_[serial % kMaxOpenOperations]);
  }
  ended_.clear();
}

void Assembler::finish(const OpenTransfer& open) {
  if (!open.record.steps.empty()) out_.add(open.record);
}

void Assembler::take_evidence(const OpenOperation& open) {
  const Operation& op = open.record;
  evidence_.stamp_preceded(open.gpu, open.first_start.stamp, open.first_start.host);
  evidence_.stamp_preceded(open.gpu, open.last_stop.stamp, open.last_stop.host);
  // After a send to self NCCL may pass on an earlier operation's stamps, which need not follow anything of this one's.
  if ((op.flags & Operation::kToSelf) != 0) sent_to_self_.insert(op.communicator);
  if (op.channels.empty() || sent_to_self_.contains(op.communicator)) return;

  GpuTime start = op.channels.front().start;
  GpuTime stop;
  bool sound = has_ended(open);
  for (const trace::ChannelSpan& span : op.channels) {
    start = std::min(start, span.start);
    stop = std::max(stop, span.stop);
    sound = sound && span.stop >= span.start;
  }
  // A replayed graph's Coll event comes before its kernel. An eager one comes after the launch, and bounds nothing.
  evidence_.stamp_followed(open.gpu, start,
                           (op.flags & Operation::kGraph) != 0 ? op.enqueued : std::max(op.launched, op.called));
  // In a Simple ring the kernel cannot stop before the proxy has seen its last data arrive.
  if (sound && op.algorithm == Algorithm::kRing && op.protocol == Protocol::kSimple)
    evidence_.stamp_followed(open.gpu, stop, open.last_arrival);
}

void Assembler::finish(Slot& slot) {
  OpenOperation& open = *slot;
  Operation& op = open.record;
  if (open.announced) {
    std::sort(op.channels.begin(), op.channels.end(),
              [](const auto& a, const auto& b) { return a.channel < b.channel; });
    take_evidence(open);
    if (!has_ended(open) && !open.started_have_stopped() && op.planned_channels > 0) op.flags |= Operation::kAbandoned;
    out_.add(op);
  } else {
    strays_ += op.channels.size();
  }

  --open_count_;
  if (spare_.size() < kMaxSpare) {
    auto channels = std::move(op.channels);
    channels.clear();
    open = {};
    open.record.channels = std::move(channels);
    spare_.push_back(std::move(slot));
  }
  slot.reset();
}

void Assembler::checkpoint() {
  for (std::size_t i = 0, left = open_count_; i < slots_.size() && left > 0; ++i) {
    if (!slots_[i]) continue;
    --left;
    OpenOperation& open = *slots_[i];
    // NCCL may report fewer channels than it planned, and an announcement may have been dropped.
    // Before 2.31 a symmetric kernel plans no channels, and is never stamped.
    const bool never_stamped = open.record.planned_channels == 0 && open.record.channels.empty();
    if (++open.idle_checkpoints > 2 && (open.started_have_stopped() || never_stamped || !open.announced)) {
      finish(slots_[i]);
    } else if (open.announced && !open.shown) {
      open.record.flags |= Operation::kOpen;
      out_.add(open.record);
      open.record.flags &= ~Operation::kOpen;
      open.shown = true;
    }
  }
  std::erase_if(transfers_, [&](const auto& entry) {
    if (now_ - entry.second.changed < kTransferPatience) return false;
    finish(entry.second);
    return true;
  });
  evidence_.flush();
}

void Assembler::close(std::uint32_t communicator) {
  for (std::size_t i = 0; i < slots_.size() && open_count_ > 0; ++i) {
    if (slots_[i] && slots_[i]->announced && slots_[i]->record.communicator == communicator) finish(slots_[i]);
  }
  sent_to_self_.erase(communicator);
}

void Assembler::close_all() {
  for (std::size_t i = 0; i < slots_.size() && open_count_ > 0; ++i) {
    if (slots_[i]) finish(slots_[i]);
  }
  for (const auto& [serial, open] : transfers_) finish(open);
  transfers_.clear();
}

}  // namespace nccl_skew::plugin
