// Sums up a process's finished operations into Summary records.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "nccl_skew/trace/stream_writer.h"

namespace nccl_skew::trace {

class Digest {
 public:
  static constexpr Nanos kPeriod = 10 * kSecond;

  // `start` and `stop` are its first and last stamps, or zero.
  void add(std::uint32_t gpu, const Operation& operation, GpuTime start, GpuTime stop) {
    count(gpu, operation.bytes, operation.seen);
    auto& [summary, last_seen, last_stop] = gpus_[gpu];
    if (!start || stop <= last_stop) return;
    const auto busy = static_cast<std::uint64_t>(std::max<Nanos>(stop - std::max(start, last_stop), 0));
    summary.busy_ns = wrapping_add(summary.busy_ns, static_cast<Nanos>(busy * std::max<unsigned>(operation.weight, 1)));
    last_stop = stop;
  }

  // For one between bursts.
  void count(std::uint32_t gpu, std::uint64_t bytes, RawTime seen) {
    if (gpu >= gpus_.size()) gpus_.resize(gpu + 1);
    auto& [summary, last_seen, last_stop] = gpus_[gpu];
    ++summary.operations;
    summary.bytes += bytes;
    // The rank that causes a stall does not wait, but it sees the same gap as those that do.
    if (last_seen && seen - last_seen > summary.stall_ns) {
      summary.stall_ns = seen - last_seen;
      summary.stall_end = seen;
    }
    last_seen = std::max(last_seen, seen);
  }

  // At every flush. It writes once a period, and when the trace is `closed`.
  void flush(StreamWriter& out, RawTime now, bool closed) {
    if (!begin_) begin_ = now;
    if (now - begin_ < kPeriod && !closed) return;
    for (std::uint32_t gpu = 0; gpu < gpus_.size(); ++gpu) {
      Summary summary = std::exchange(gpus_[gpu].summary, {});
      summary.gpu = gpu;
      summary.begin = begin_;
      summary.end = now;
      out.add(summary);
      gpus_[gpu].last_stop = {};  // so that one wild stamp spoils one period only
    }
    begin_ = now;
  }

 private:
  struct PerGpu {
    Summary summary;
    RawTime last_seen;
    GpuTime last_stop;
  };
  std::vector<PerGpu> gpus_;
  RawTime begin_;
};

}  // namespace nccl_skew::trace
