#include "nccl_skew/clock/host_sampler.h"

#include <algorithm>

namespace nccl_skew::clock {

using trace::PhcState;

bool HostSampler::take_ration() {
  if (ration_) return true;
  for (const char* name : {"first phc ration\n", "second phc ration\n"}) {
    if (ration_.emplace(name + settings_.host).held()) return true;
  }
  return false;
}

// The first reason stands, since it is about the clock that we wanted most. One that failed under us outranks it.
void HostSampler::give_up(trace::SyncStatus reason) {
  const bool failed = reason.phc == PhcState::kStalled || reason.phc == PhcState::kGone;
  if (phc_status_.phc <= PhcState::kInUse || failed) phc_status_ = std::move(reason);
  watch_.reset();
  if (!untried_.empty()) return;
  ration_.reset();
  next_search_ = raw_now() + retry_;
  retry_ = std::min(2 * retry_, 60 * kSecond);
}

void HostSampler::search() {
  if (phc_status_.phc == PhcState::kRationed || phc_status_.phc == PhcState::kAbsent) phc_status_ = {};
  if (settings_.phc == "off") return give_up({.problem = "NCCL_SKEW_PHC is off", .phc = PhcState::kOff});
  std::vector<PhcInfo> phcs;
  if (!named()) {
    phcs = list_phcs();
    order_phcs(phcs, claim_ ? claim_->phc_index : -1, settings_.gpu_pci);
  } else if (auto phc = find_phc(settings_.phc)) {
    phcs.push_back(std::move(*phc));
  }
  if (phcs.empty()) {
    return give_up({.problem = named() ? "NCCL_SKEW_PHC=" + settings_.phc.substr(0, 80) + " names no device with a PHC"
                                       : "the host has no PHC",
                    .phc = PhcState::kAbsent});
  }
  if (!take_ration()) {
    return give_up({.problem = "two other jobs on the host are reading its PHC", .phc = PhcState::kRationed});
  }
  if (watch_ && watch_->info().index == phcs.front().index) return;
  untried_.assign(phcs.begin(), phcs.end());
  watch_.reset();
}

void HostSampler::follow(std::vector<trace::Record>& records) {
  const std::vector<trace::ClockSample> samples = watch_->sample();
  if (samples.empty() && !watch_->failed()) return;
  // Its status reads a file, so once it is in use that is done only when one is written.
  if (watch_->failed() || !chosen_ || raw_now() >= next_status_) {
    trace::SyncStatus status = watch_->status(claim_);
    if (status.phc == PhcState::kUndisciplined && named()) status.phc = PhcState::kInUse;
    chosen_ = status.phc == PhcState::kInUse;
    if (!chosen_) return give_up(std::move(status));
    phc_status_ = std::move(status);
    untried_.clear();
    retry_ = kFirstRetry;
  }
  records.insert(records.end(), samples.begin(), samples.end());
}

trace::SyncStatus HostSampler::system_status() {
  trace::SyncStatus status;
  if (claim_ && claim_->status.source == trace::ClockSource::kSystem) {
    status = claim_->status;
  } else if (const auto chrony = chrony_.ask()) {
    status = chrony->status;
  } else if (claim_) {  // its lock is the PHC's, and says nothing of the system clock
    status = {.daemon = claim_->status.daemon, .grandmaster = claim_->status.grandmaster};
  }
  status.at = raw_now();
  status.device = phc_status_.device;
  status.problem = phc_status_.problem;
  status.phc = phc_status_.phc == PhcState::kInUse ? PhcState::kUnknown : phc_status_.phc;
  return status;
}

std::vector<trace::Record> HostSampler::step() {
  std::vector<trace::Record> records;
  if (raw_now() < next_step_) return records;
  const bool status_due = raw_now() >= next_status_;
  if (status_due) claim_ = ptp4l_.ask();
  // The job's traffic may show a nearer clock, which matters only where several are disciplined.
  const std::size_t nics = status_due ? nics_in_use().size() : nics_known_;
  const bool nearer = std::exchange(nics_known_, nics) != nics && watch_ && !named();
  const bool had_ration = ration_.has_value();  // else its last holder may have read only just now
  if (nearer || (!watch_ && untried_.empty() && raw_now() >= next_search_)) search();
  if (!watch_ && !untried_.empty()) {
    watch_.emplace(std::move(untried_.front()));
    untried_.pop_front();
    chosen_ = false;
  }

  const PhcState before = phc_status_.phc;
  if (watch_ && had_ration) follow(records);
  const bool reading = watch_ || !untried_.empty();
  next_step_ = raw_now() + (reading ? kInterval : kStatusInterval);
  if (status_due || phc_status_.phc != before) {
    records.emplace_back(watch_ && chosen_ ? phc_status_ : system_status());
    next_status_ = raw_now() + kStatusInterval - kInterval;
  }
  return records;
}

}  // namespace nccl_skew::clock
