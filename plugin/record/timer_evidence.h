// Keeps the most telling pairs of a GPU stamp and a host time. They are stored raw, and the tool does the fitting.
#pragma once

#include <vector>

#include "nccl_skew/trace/stream_writer.h"

namespace nccl_skew::plugin {

class TimerEvidence {
 public:
  // Short enough that drift of 100 ppm cannot hide a pair that is 2 µs tighter.
  static constexpr Nanos kWindow = 20 * kMillisecond;

  explicit TimerEvidence(trace::StreamWriter& out) : out_(out) {}

  void stamp_preceded(std::uint32_t gpu, GpuTime stamp, RawTime host) { offer(2 * gpu, {gpu, stamp, {}, host}); }
  void stamp_followed(std::uint32_t gpu, GpuTime stamp, RawTime host) { offer(2 * gpu + 1, {gpu, stamp, host, {}}); }

  void flush() {
    for (Best& best : best_) write(best);
  }

 private:
  struct Best {
    trace::TimerSample sample;
    RawTime since;
  };

  // Grows with the time between stamp and host reading, whatever the timer's offset.
  static Nanos looseness(const trace::TimerSample& s) {
    return s.after ? wrapping_sub(s.after.ns, s.stamp.ns) : wrapping_sub(s.stamp.ns, s.before.ns);
  }

  void offer(std::size_t slot, const trace::TimerSample& sample) {
    const RawTime host = sample.after ? sample.after : sample.before;
    if (!sample.stamp || !host) return;
    if (slot >= best_.size()) best_.resize(slot + 1);
    Best& best = best_[slot];
    if (best.since && host - best.since > kWindow) write(best);
    if (!best.since) {
      best = {sample, host};
    } else if (looseness(sample) < looseness(best.sample)) {
      best.sample = sample;
    }
  }

  void write(Best& best) {
    if (best.since) out_.add(best.sample);
    best = {};
  }

  trace::StreamWriter& out_;
  std::vector<Best> best_;
};

}  // namespace nccl_skew::plugin
