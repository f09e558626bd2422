// How fast a job went: its steps, its bandwidth, its history, and how it differs from another run.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/job.h"

namespace nccl_skew {

// A mean over ranks and steps, in nanoseconds. Compute is all the time outside NCCL's kernels.
struct StepTime {
  double compute = 0;
  double wait = 0;
  double transfer = 0;

  double total() const { return compute + wait + transfer; }
};

struct StepChange {
  std::uint64_t step = 0;  // the first at the new pace, from 0
  Nanos time = 0;
  StepTime before;
  StepTime after;
};

struct Steps {
  std::uint64_t count = 0;  // that were timed
  std::uint64_t first = 0;
  std::uint64_t operations = 0;  // of one rank in one step
  Nanos median = 0;
  Nanos p99 = 0;
  StepTime mean;
  bool early_stops = false;  // much of the transfer hides in compute, since stop stamps came early
  std::uint64_t seen = 0;    // to end, timed or not
  std::vector<StepChange> changes;
  std::vector<std::pair<std::uint64_t, Stretch>> times;  // of each step, until they are too many
};

// Bytes a second, for the kind of operation or message that moved the most.
struct Bandwidth {
  double rate = 0;
  std::optional<double> comparable;  // the median of the others that do the same
  Function function = Function::kUnknown;
  std::uint64_t bytes = 0;
};

// Some time of the run, from the ranks' summaries.
struct Period {
  Nanos begin = 0;
  Nanos end = 0;
  std::uint64_t operations = 0;  // summed over ranks, as are the bytes
  double bytes = 0;
  double busy = 0;             // the median rank's share of time inside NCCL
  Index least_busy = kNobody;  // a rank that spent far less there, so that the others probably waited for it
  Nanos stall = 0;
  Nanos stall_end = 0;
};

struct Difference {
  std::string subject;  // such as "hosts" or "NCCL_ALGO"
  std::string baseline;
  std::string now;
};

struct BaselineComparison {
  std::string job;
  std::optional<StepTime> step;  // the baseline's, if both runs have steps
  std::string explained_by;      // compute, wait or transfer; empty if step time is about the same
  std::string summary;
  std::vector<Difference> differences;
};

}  // namespace nccl_skew
