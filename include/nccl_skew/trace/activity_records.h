// What CUPTI adds. Codes 30 to 39.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

struct KernelName {
  std::string text;

  NCCL_SKEW_FIELDS(text)
};

// One NCCL kernel, and the GPU's other work since the previous one. CUPTI has converted the times to the host's clock.
struct KernelRun {
  static constexpr int kFieldsInVersion1 = 8;
  std::uint32_t gpu = 0;
  RawTime launched;  // when the driver was called; zero in a graph
  RawTime start;
  RawTime end;
  Nanos idle = 0;              // since the last other kernel ended
  std::uint32_t previous = 0;  // that kernel, as a position in `names` counted from 1; 0 if there was none
  std::uint32_t longest = 0;   // likewise, the longest of them
  Nanos longest_length = 0;
  Nanos input_age = -1;  // these two are as in KernelInput; -1 if unknown
  std::uint8_t awaited = 0;

  NCCL_SKEW_FIELDS(gpu, launched, start, end, idle, previous, longest, longest_length, input_age, awaited)
};

// An empty one is written first, to say that more will come.
struct KernelActivity {
  static constexpr RecordType kType{30, "kernel_activity", Section::kOperations};
  std::vector<KernelName> names;
  std::vector<KernelRun> runs;
  std::uint64_t dropped = 0;  // kernels lost since the previous record

  NCCL_SKEW_FIELDS(names, runs, dropped)
};

using ActivityKinds = Kinds<KernelActivity>;

}  // namespace nccl_skew::trace
