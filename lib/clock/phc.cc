#include "nccl_skew/clock/phc.h"

#include <fcntl.h>
#include <linux/ptp_clock.h>
#include <sys/ioctl.h>
#include <sys/timex.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "nccl_skew/clock/system_clock.h"

namespace nccl_skew::clock {
namespace {

// The PHC's value, between two times of the kernel's clock.
struct Reading {
  Nanos before = 0;
  Nanos value = 0;
  Nanos after = 0;
};

Nanos nanos(const ptp_clock_time& time) {
  return static_cast<Nanos>(static_cast<std::uint64_t>(time.sec) * kSecond + time.nsec);
}

std::optional<Reading> ask(int file, ReadMethod method) {
  if (method == ReadMethod::kPrecise) {
    ptp_sys_offset_precise answer{};
    if (ioctl(file, PTP_SYS_OFFSET_PRECISE, &answer) != 0) return std::nullopt;
    const Nanos raw = nanos(answer.sys_monoraw);
    return Reading{raw - Phc::kCrossStampError, nanos(answer.device), raw + Phc::kCrossStampError};
  }
  if (method == ReadMethod::kBasic) {
    ptp_sys_offset answer{.n_samples = 1};
    if (ioctl(file, PTP_SYS_OFFSET, &answer) != 0) return std::nullopt;
    return Reading{nanos(answer.ts[0]), nanos(answer.ts[1]), nanos(answer.ts[2])};
  }
  ptp_sys_offset_extended answer{.n_samples = 1};
  // The word after the count names the clock. Older headers call it reserved, and older kernels refuse it.
  const clockid_t clock = method == ReadMethod::kExtendedRaw ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
  std::memcpy(reinterpret_cast<char*>(&answer) + sizeof answer.n_samples, &clock, sizeof clock);
  if (ioctl(file, PTP_SYS_OFFSET_EXTENDED, &answer) != 0) return std::nullopt;
  return Reading{nanos(answer.ts[0][0]), nanos(answer.ts[0][1]), nanos(answer.ts[0][2])};
}

// The system clock's offset may be slewed or stepped during the call, so both of its values are allowed for.
Reading on_raw_clock(Reading reading, const trace::ClockSample& first, const trace::ClockSample& last) {
  reading.before -= std::max(first.value.ns - first.before.ns, last.value.ns - last.before.ns) + 1;
  reading.after -= std::min(first.value.ns - first.after.ns, last.value.ns - last.after.ns) - 1;
  return reading;
}

}  // namespace

const char* name_of(ReadMethod method) {
  return method == ReadMethod::kPrecise ? "precise" : method == ReadMethod::kBasic ? "basic" : "extended";
}

Phc::Phc(const std::string& device, ReadMethod best)
    : file_(open(device.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)),
      method_(best),
      error_(file_ ? 0 : errno) {}

std::optional<trace::ClockSample> Phc::read() {
  // mlx5 refuses a cross-timestamp with EBUSY for as long as PTM is unavailable. A driver that rations readings refuses
  // every method so, and then the best is kept.
  constexpr int kMostRefusals = 3;
  const ReadMethod best = method_;
  for (int refusals = 0; file_;) {
    const trace::ClockSample first = sample_system_clock();
    std::optional<Reading> reading = ask(file_.get(), method_);
    error_ = reading ? 0 : errno;
    const trace::ClockSample last = sample_system_clock();
    if (!reading) {
      const bool passing = error_ == EBUSY || error_ == EAGAIN || error_ == EINTR || error_ == ENODEV;
      if (passing && method_ == ReadMethod::kPrecise && ++refusals < kMostRefusals) continue;
      if ((passing && method_ != ReadMethod::kPrecise) || method_ == ReadMethod::kBasic) {
        if (refusals > 0) method_ = best;
        break;
      }
      method_ = static_cast<ReadMethod>(static_cast<int>(method_) + 1);
      continue;
    }
    if (method_ >= ReadMethod::kExtended) reading = on_raw_clock(*reading, first, last);
    trace::ClockSample sample{trace::ClockSource::kPhc, {reading->value}, {reading->before}, {reading->after}};
    if (sample.before <= sample.after && sample.after >= first.after && sample.before <= last.before) {
      sample.before = std::max(sample.before, first.after);
      sample.after = std::min(sample.after, last.before);
      return sample;
    }
    // The kernel's times are not from within the call: a time namespace shifts ours, or the driver left them out.
    if (method_ != ReadMethod::kBasic)
      method_ = std::max(ReadMethod::kExtended, static_cast<ReadMethod>(static_cast<int>(method_) + 1));
    return trace::ClockSample{trace::ClockSource::kPhc, sample.value, first.after, last.before};
  }
  return std::nullopt;
}

std::optional<double> Phc::correction() const {
  timex query{};  // with no mode, it sets nothing
  const auto id = static_cast<clockid_t>(~static_cast<unsigned>(file_.get()) << 3 | 3);
  if (!file_ || clock_adjtime(id, &query) < 0) return std::nullopt;
  return static_cast<double>(query.freq) / -65.536;
}

}  // namespace nccl_skew::clock
