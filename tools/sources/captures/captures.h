// Other tools' traces, reduced to their NCCL kernels.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/source.h"
#include "nccl_skew/compute_log.h"
#include "rank_lists.h"

namespace nccl_skew {

struct Kernel {
  Nanos start = 0;  // on the host's clock
  Nanos end = 0;
  Nanos launched = 0;
  Function function = Function::kUnknown;
  std::string group;           // its name, which all members share; empty if the trace does not say
  std::uint64_t group_id = 0;  // NCCL's, where that is the name
  RankList members;            // null if the trace does not say
  std::int64_t group_size = 0;
  std::int64_t position = -1;  // this rank's, within the group
  std::int64_t peer = -1;      // within the group
  std::optional<std::uint64_t> sequence;
  std::optional<std::int64_t> step;  // the profiler step in which it was launched
  std::uint64_t bytes = 0;
  std::int64_t stream = -1;
  std::int64_t correlation = -1;  // its place in the order of launches
  std::optional<KernelInput> input;
};

// What a file tells of its kernels' times, from the most to the least.
enum class TimesKnown : std::uint8_t {
  kMeasured,
  kSighted,   // when the host saw them start and stop
  kLengths,   // how long each took; `end` is some time after its true one
  kLaunches,  // only `start`, and that is of the host's call
};

// One GPU's kernels from one file.
struct Capture {
  std::string path;
  std::optional<std::int64_t> rank;
  std::int64_t world_size = 0;
  std::string host;  // empty if the trace does not say
  std::int64_t gpus_on_host = 0;
  std::int64_t device = 0;
  std::int64_t pid = 0;
  std::vector<Kernel> kernels;
  TimesKnown timing = TimesKnown::kMeasured;
  bool made_up_host = false;
  bool has_subgroups = false;  // or may have, so that a kernel with no group is not known to be everybody's
  std::optional<Nanos> base;   // which its times have been shifted by
  std::map<std::string, std::string> descriptions;  // of groups, by name
  std::uint64_t bad_events = 0;
  std::string damage;  // what was first found wrong
};

void shift_times(Capture& capture, Nanos by);

// From a name such as ncclDevKernel_AllReduce_Sum_f32_RING_LL. Nothing if it is not an NCCL kernel.
std::optional<Function> function_of_kernel(std::string_view name);

// Fills in each kernel's `input` from the same GPU's other kernels.
void find_kernel_inputs(std::vector<Kernel>& kernels, std::deque<ComputeLog::Kernel> compute);

// Captures of the same rank are that rank's profiling windows.
std::unique_ptr<Source> open_captures(std::vector<Capture> captures);

}  // namespace nccl_skew
