#include "record/transfers.h"

#include <algorithm>

#include "record/progress.h"

namespace nccl_skew::plugin {
namespace {

constexpr std::size_t kMaxStepsKept = 4096;    // of one transfer, before a record is written and another begun
constexpr std::ptrdiff_t kStepsInFlight = 16;  // NCCL has at most 8

}  // namespace

void Transfers::on(const TransferEvent& event) {
  if (open_.size() >= kMaxOpen) {
    ++strays_;
    return;
  }
  open_[event.handle.serial()] = {
      {event.operation, event.owner_pid, event.peer, event.channel, event.send, event.steps}};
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
  write(found->second);
  open_.erase(found);
}

void Transfers::write(const Open& open) {
  if (!open.record.steps.empty()) out_.add(open.record);
}

void Transfers::checkpoint() {
  for (auto at = open_.begin(); at != open_.end();) {
    const bool over = !g_progress.is_running(at->first) && ++at->second.checkpoints_over > 2;
    if (over) write(at->second);
    at = over ? open_.erase(at) : std::next(at);
  }
}

void Transfers::close_all() {
  for (const auto& [serial, open] : open_) write(open);
  open_.clear();
}

}  // namespace nccl_skew::plugin
