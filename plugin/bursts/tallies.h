// Counts the collectives between bursts, in runs of one communicator and function.
#pragma once

#include <map>
#include <utility>

#include "nccl_skew/trace/stream_writer.h"

namespace nccl_skew::plugin {

class Tallies {
 public:
  explicit Tallies(trace::StreamWriter& out) : out_(out) {}

  // A tally of one call.
  void add(const trace::Tally& call) {
    trace::Tally& run = runs_[{call.communicator, call.function}];
    if (run.sequence + run.calls != call.sequence) write(run);
    const trace::Tally before = std::exchange(run, call);
    if (before.calls == 0) return;
    run.sequence = before.sequence;
    run.calls += before.calls;
    run.begin = before.begin;
  }

  // Readers may start in mid-stream, so with `repeat` a series that has stood still says again how far it came.
  void flush(bool repeat) {
    for (auto& [series, run] : runs_) {
      if (repeat && run.calls == 0) out_.add(run);
      write(run);
    }
  }

  void close(std::uint32_t communicator) {
    flush(false);
    std::erase_if(runs_, [&](const auto& entry) { return entry.first.first == communicator; });
  }

 private:
  void write(trace::Tally& run) {
    if (run.calls == 0) return;
    out_.add(run);
    run.sequence += std::exchange(run.calls, 0);
    run.begin = run.end;
  }

  trace::StreamWriter& out_;
  std::map<std::pair<std::uint32_t, Function>, trace::Tally> runs_;
};

}  // namespace nccl_skew::plugin
