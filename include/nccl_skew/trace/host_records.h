// What the job's own threads were doing. Codes 60 to 69.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

// The job's own word on where it is. It holds until the next one.
struct Mark {
  static constexpr RecordType kType{60, "mark", Section::kOperations};
  RawTime at;
  std::int64_t step = -1;  // unknown
  std::string phase;       // the innermost; empty if there is none
  bool cut = false;        // marks came too fast, so the phase is unknown

  NCCL_SKEW_FIELDS(at, step, phase, cut)
};

// The phases that mean more than their names.
inline constexpr const char* kGcPhase = "gc";
inline constexpr const char* kLoaderPhase = "data_loader";

// What the kernel counted between two readings, for the worst of the main thread and those that launch operations.
// It counts a wait when that ends, so one may be longer than the interval.
struct ThreadSample {
  RawTime begin;
  RawTime end;
  Nanos queued_ns = 0;     // ready to run, with no CPU
  Nanos throttled_ns = 0;  // of the whole cgroup, summed over its CPUs
  Nanos io_ns = 0;
  std::uint32_t major_faults = 0;
  std::uint32_t minor_faults = 0;

  NCCL_SKEW_FIELDS(begin, end, queued_ns, throttled_ns, io_ns, major_faults, minor_faults)
};

// Quiet samples are left out. An empty one is written now and then, to say that the threads are watched.
struct ThreadActivity {
  static constexpr RecordType kType{61, "thread_activity", Section::kOperations};
  std::vector<ThreadSample> samples;

  NCCL_SKEW_FIELDS(samples)
};

using HostKinds = Kinds<Mark, ThreadActivity>;

}  // namespace nccl_skew::trace
