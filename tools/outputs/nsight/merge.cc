#include "merge.h"

#include <functional>

#include "text/format.h"
#include "util/error.h"

namespace nccl_skew::exporting {
namespace {

// As plugin/samplers/activity/marks.cc words it.
std::string mark_of(const Job& job, const Call& call) {
  return fmt::format("{}:{} comm={:016x} rank={} peer={}", name_of(call.function), call.sequence,
                     job.communicators[call.communicator].id, call.position,
                     is_message(call.function) ? call.peer : -1);
}

std::optional<Nanos> job_time_of(const Alignment& alignment, Index host, RawTime time) {
  const auto& raw = alignment.hosts[host].raw;
  if (raw.empty()) return std::nullopt;
  const double rate =
      raw.back() - raw.front() > kMillisecond
          ? as_real(alignment.instants.back() - alignment.instants.front()) / as_real(raw.back() - raw.front())
          : 1;
  return alignment.instants.front() + to_nanos(rate * as_real(time - raw.front()));
}

}  // namespace

LineUp::LineUp(const Job& job, NsightSession session) : job_(job), session_(std::move(session)) {
  for (const auto& [time, text] : session_.marks) marks_.emplace(std::hash<std::string>()(text), time);
  session_.marks = {};
}

void LineUp::observe(const Segment& segment, const Alignment& alignment) {
  for (const Operation& operation : segment.operations) {
    for (const Call& call : operation.calls) {
      const Index host = job_.ranks[call.rank].host;
      // A profiler's stamps are on the system clock, as the report's start is.
      if (by_kernels_ = !segment.sees.gpu_timers; by_kernels_) {
        const Nanos time = wrapping_sub(call.start.ns, session_.started.ns);
        if (call.usable() && job_.hosts[host].name == session_.host && time >= 0 && time <= session_.duration)
          pairs_[host].push_back({call.arrival, time - call.arrival});
      } else if (const auto mark = marks_.find(std::hash<std::string>()(mark_of(job_, call))); mark != marks_.end()) {
        if (const auto time = job_time_of(alignment, host, call.enqueued))
          pairs_[host].push_back({*time, mark->second - *time});
      }
    }
  }
}

void LineUp::settle() {
  constexpr std::ptrdiff_t kMarksPerKnot = 16;
  if (pairs_.empty()) {
    throw Error(
        by_kernels_ ? "it covers none of these kernels: it is of another host or another time"
        : marks_.empty()
            ? "it has no marks of nccl-skew; profile the job with `nsys profile -t cuda,nvtx` and the plugin loaded"
            : "its marks are of another run than these traces");
  }
  auto& [host, pairs] = *std::ranges::max_element(pairs_, {}, [](const auto& own) { return own.second.size(); });
  basis_ = fmt::format("{} of {}", format_count(pairs.size(), by_kernels_ ? "kernel" : "mark"), job_.hosts[host].name);
  std::ranges::sort(pairs, {}, &Pair::job_time);
  for (auto first = pairs.begin(), end = first; first != pairs.end(); first = end) {
    while (end != pairs.end() && (end - first < kMarksPerKnot || end->job_time - first->job_time < kSecond)) ++end;
    if (pairs.end() - end < kMarksPerKnot) end = pairs.end();
    const Pair knot = *std::ranges::min_element(first, end, {}, &Pair::offset);
    // Two clocks differ in rate by far less than this. A steeper line could even turn time round.
    constexpr double kSteepest = 1e-3;
    if (knots_.empty() || std::abs(as_real(knot.offset - knots_.back().offset)) <
                              kSteepest * as_real(knot.job_time - knots_.back().job_time)) {
      knots_.push_back(knot);
    } else if (knots_.size() == 1 && knot.offset < knots_.back().offset) {
      knots_.back() = knot;
    }
  }
  pairs_.clear();
  marks_.clear();
}

Nanos LineUp::place(Nanos job_time) const {
  const auto next = std::ranges::upper_bound(knots_, job_time, {}, &Pair::job_time);
  if (next == knots_.begin()) return job_time + next->offset;
  const Pair& before = *std::prev(next);
  if (next == knots_.end()) return job_time + before.offset;
  const double share = as_real(job_time - before.job_time) / as_real(next->job_time - before.job_time);
  return job_time + before.offset + to_nanos(share * as_real(next->offset - before.offset));
}

// ImportNvtxt skips an event outside the session, which would leave half a range.
Stretch LineUp::room() const {
  const auto job_time = [&](Nanos time) {
    Nanos guess = time - knots_.front().offset;
    for (int round = 0; round < 4; ++round) guess += time - place(guess);
    return guess;
  };
  return {job_time(kMicrosecond), job_time(session_.duration - kMicrosecond)};
}

}  // namespace nccl_skew::exporting
