#include "record/transfers.h"

#include <algorithm>

namespace nccl_skew::plugin {
namespace {

constexpr std::size_t kMaxStepsKept = 4096;    // of one transfer, before a record is written and another begun
constexpr std::ptrdiff_t kStepsInFlight = 16;  // NCCL has at most 8
constexpr Nanos kStall = 1 * kSecond;
constexpr Nanos kPatience = 600 * kSecond;

}  // namespace

void Transfers::on(const TransferEvent& event, RawTime now) {
  if (open_.size() >= kMaxOpen) {
    ++strays_;
    return;
  }
  open_[event.handle.serial()] = {
      {event.operation, event.owner_pid, event.peer, event.channel, event.send, event.steps}, {}, now};
}

void Transfers::begin_step(trace::Transfer& transfer, const StepEvent& event) {
  if (++steps_ > step_allowance_) return;
  auto& steps = transfer.steps;
  if (steps.size() >= kMaxStepsKept) {
    trace::Transfer full = transfer;
    full.steps.resize(steps.size() - kStepsInFlight);
    out_.add(full);
    steps.erase(steps.begin(), steps.end() - kStepsInFlight);
  }
  steps.push_back({event.handle.detail(), 0, event.at, {}});
}

const trace::Transfer* Transfers::on(const StepEvent& event) {
  const auto found = open_.find(event.handle.serial());
  if (found == open_.end()) {
    ++strays_;
    return nullptr;
  }
  trace::Transfer& transfer = found->second.record;
  if (event.nic != 0) transfer.nic = event.nic;
  if (event.port != 0) transfer.port = event.port;
  const auto oldest = transfer.steps.rbegin() + std::min(std::ssize(transfer.steps), kStepsInFlight);
  const auto step =
      std::find_if(transfer.steps.rbegin(), oldest, [&](const auto& s) { return s.index == event.handle.detail(); });
  if (step == oldest) {
    if (event.mark == StepEvent::kReady || event.mark == StepEvent::kPosted) begin_step(transfer, event);
    return nullptr;
  }
  // kReady comes again each time NCCL retries a send. The first one counts.
  if (event.mark == StepEvent::kSent || event.mark == StepEvent::kArrived) step->bytes = event.bytes;
  if (event.mark == (transfer.send ? StepEvent::kDone : StepEvent::kArrived)) step->ended = event.at;
  return &transfer;
}

void Transfers::on(const TransferStopEvent& event) {
  const auto found = open_.find(event.handle.serial());
  if (found == open_.end()) return;
  Open& open = found->second;
  write(open);
  if (open.shown) {
    open.counts = {open.record.planned_steps, open.record.planned_steps};
    show(open, true);
  }
  open_.erase(found);
}

void Transfers::write(const Open& open) {
  if (!open.record.steps.empty()) out_.add(open.record);
}

void Transfers::show(Open& open, bool over) {
  const trace::Transfer& t = open.record;
  out_.add(trace::StalledTransfer{t.operation, t.owner_pid, t.peer, t.channel, t.send, t.planned_steps,
                                  open.counts.begun, open.counts.ended, over});
  open.shown = true;
}

void Transfers::checkpoint(RawTime now, bool show_foreign_again, const std::function<Owner(std::uint64_t)>& owner) {
  for (auto at = open_.begin(); at != open_.end();) {
    Open& open = at->second;
    const bool foreign = open.record.owner_pid != 0;
    const Owner state = foreign ? Owner::kGone : owner(open.record.operation);
    // Where it cannot be known any more how far it got, it must not look stuck.
    const auto known = progress_.read(at->first);
    const auto counts = known.value_or(Progress::Counts{open.counts.begun, open.record.planned_steps});
    const bool moved = counts != std::exchange(open.counts, counts);
    if (moved) open.changed = now;
    const bool again = foreign ? show_foreign_again : state == Owner::kShownAgain;
    if (open.shown ? moved || again : known && now - open.changed >= kStall) show(open, false);

    // With no place left, either its stop was dropped or another transfer has needed the place.
    if (now - open.changed < (known ? kPatience : kStall) || (known && state != Owner::kGone)) {
      ++at;
      continue;
    }
    write(open);
    progress_.close(at->first);
    at = open_.erase(at);
  }
}

void Transfers::close_all() {
  for (const auto& [serial, open] : open_) {
    write(open);
    progress_.close(serial);
  }
  open_.clear();
}

}  // namespace nccl_skew::plugin
