#include "nccl_skew/clock/phc_watch.h"

#include <cerrno>

#include "nccl_skew/clock/system_clock.h"

namespace nccl_skew::trace {

std::string_view name_of(PhcState state) {
  constexpr std::array<std::string_view, 9> kNames{"unknown",       "in_use",  "off",  "absent",  "forbidden",
                                                   "undisciplined", "stalled", "gone", "rationed"};
  const auto index = static_cast<std::size_t>(state);
  return kNames[index < kNames.size() ? index : 0];
}

}  // namespace nccl_skew::trace

namespace nccl_skew::clock {
namespace {

using trace::PhcState;
using trace::Timescale;

bool within(Nanos value, Nanos centre, Nanos margin) { return value >= centre - margin && value <= centre + margin; }

// At the raw clock's rate, give or take the tenth by which a servo may slew.
bool ran(const trace::ClockSample& from, const trace::ClockSample& to) {
  const Nanos moved = to.value - from.value;
  return moved > 0 && moved >= (to.before - from.after) / 8 * 7 && moved <= (to.after - from.before) / 8 * 9;
}

// A PHC starts from the system's time at boot, and leaves it by tens of microseconds a second if nothing steers it.
// Only a daemon puts it on TAI.
bool keeps_time(Nanos ahead) {
  return within(ahead, 0, 100 * kMicrosecond) || within(ahead, kTaiMinusUtc, 10 * kMillisecond);
}

Timescale timescale_of(Nanos ahead) {
  return within(ahead, kTaiMinusUtc, kSecond / 2) ? Timescale::kTai
         : within(ahead, 0, kSecond / 2)          ? Timescale::kUtc
                                                  : Timescale::kUnknown;
}

}  // namespace

PhcWatch::PhcWatch(PhcInfo info) : info_(std::move(info)), phc_(info_.device) {
  if (phc_.error() == 0) return;
  // A container sees the host's clocks in /sys, but has no node for them unless it is given one.
  const bool withheld =
      phc_.error() == EACCES || phc_.error() == EPERM || (phc_.error() == ENOENT && !info_.name.empty());
  fail(withheld ? PhcState::kForbidden : PhcState::kAbsent, "cannot be opened: " + error_text(phc_.error()));
}

void PhcWatch::fail(PhcState state, const std::string& why) {
  failure_ = state;
  problem_ = info_.device + " " + why;
  held_.clear();
}

std::vector<trace::ClockSample> PhcWatch::sample() {
  constexpr int kMaxErrors = 8;  // a driver that rations reads refuses a few in a row
  if (failed()) return {};
  const auto sample = phc_.read();
  if (!sample) {
    if (++errors_ == kMaxErrors || (phc_.error() != EBUSY && phc_.error() != EAGAIN))
      fail(ahead_ ? PhcState::kGone : PhcState::kAbsent, "cannot be read: " + error_text(phc_.error()));
    return {};
  }
  errors_ = 0;
  if (!held_.empty() && ran(held_.back(), *sample)) {
    const trace::ClockSample system = sample_system_clock();
    ahead_ = (sample->value + (system.before - sample->after)) - system.value;
    return std::exchange(held_, {*sample});
  }
  held_.push_back(*sample);
  // One odd interval is a step, and two may be a step and its correction.
  const bool frozen = held_.size() >= 3 && held_[held_.size() - 2].value == sample->value;
  if (frozen || held_.size() > 4)
    fail(PhcState::kStalled,
         frozen ? "is stalled: its time does not advance" : "is stalled: it does not run at the rate of a clock");
  return {};
}

trace::SyncStatus PhcWatch::status(const std::optional<Claim>& ptp4l) {
  const bool steered =
      ptp4l && ptp4l->status.source == trace::ClockSource::kPhc && ptp4l->phc_index == info_.index && info_.index >= 0;
  trace::SyncStatus status = steered ? ptp4l->status : trace::SyncStatus{};
  status.at = raw_now();
  status.source = trace::ClockSource::kPhc;
  status.device = info_.device;
  status.nic = info_.nic();
  status.phc = failure_;
  status.problem = problem_;
  if (failure_ != PhcState::kForbidden && failure_ != PhcState::kAbsent) status.method = name_of(phc_.method());
  if (failed() || !ahead_) return status;

  if (const auto bound = own_error_bound(info_)) {
    status.bound_ns = *bound;
    if (!steered) {
      status.daemon = "device";
      status.state = trace::SyncState::kLocked;
    }
  }
  const bool claimed = status.state == trace::SyncState::kLocked || status.state == trace::SyncState::kHoldover;
  disciplined_ = disciplined_ || claimed || (steered ? ptp4l->leads : keeps_time(*ahead_));
  // What is measured comes first: a grandmaster can call its time TAI and serve UTC.
  if (timescale_of(*ahead_) != Timescale::kUnknown) timescale_ = timescale_of(*ahead_);
  if (timescale_ != Timescale::kUnknown) status.timescale = timescale_;
  status.phc = disciplined_ ? PhcState::kInUse : PhcState::kUndisciplined;
  if (!disciplined_)
    status.problem =
        info_.device + (steered ? " is not disciplined: ptp4l has not locked"
                                : " is not disciplined: no daemon claims it, and it does not keep UTC or TAI");
  return status;
}

}  // namespace nccl_skew::clock
