// What each process said and what its threads did, kept for as long as a segment may ask.
#pragma once

#include <deque>
#include <map>

#include "parallel/layout.h"

namespace nccl_skew {

// How some of a process's time went. The parts may overlap.
struct HostTime {
  enum Part { kQueued, kThrottled, kIo, kMajorFaults, kMinorFaults, kParts };  // faults are counted

  std::array<Nanos, kParts> parts{};
  std::map<std::string, Nanos> phases;

  Nanos in(const std::string& phase) const { return phases.contains(phase) ? phases.at(phase) : 0; }
  // The longest phase, if it is longer than this.
  const std::string* phase_over(Total time) const;
  void add(const HostTime& more, int sign = 1);
};

inline RawTime launch_time(const Call& call) { return call.launched ? call.launched : call.enqueued; }

class Timeline {
 public:
  void take(const trace::Record& record);
  void forget_before(RawTime time);

  bool watched() const { return watched_; }
  HostTime during(RawTime begin, RawTime end) const;
  // The step in which that phase ran the longest between these times, or -1.
  std::int64_t step_of(const std::string& phase, RawTime begin, RawTime end) const;
  // Null before the first.
  const trace::Mark* mark_at(RawTime time) const;

 private:
  // Calls `each(mark, time)` with how long it held between these times.
  void for_each_mark(RawTime begin, RawTime end, auto each) const;

  std::deque<trace::Mark> marks_;
  std::deque<trace::ThreadSample> samples_;
  bool watched_ = false;
};

class Timelines {
 public:
  static bool wants(const Telemetry& item) {
    return std::holds_alternative<trace::Mark>(item.record) ||
           std::holds_alternative<trace::ThreadActivity>(item.record);
  }
  void take(const Telemetry& item);
  // Null if it has no such records.
  const Timeline* of(Index process) const { return all_.contains(process) ? &all_.at(process) : nullptr; }
  bool empty() const { return all_.empty(); }
  // All but what follows each process's last launch in this segment.
  void forget(const Layout& layout);

  // The leader gets the last marks.
  void hand_in(Workers& workers) { workers.hand_in(last_marks_); }
  const std::map<Index, trace::Mark>& last_marks() const { return last_marks_; }

 private:
  std::map<Index, Timeline> all_;  // these are by process

  std::map<Index, trace::Mark> last_marks_;
};

}  // namespace nccl_skew
