// What CUPTI adds. Codes 30 to 39.
#pragma once

#include "nccl_skew/trace/record_type.h"

namespace nccl_skew::trace {

struct KernelName {
  std::string text;

  static void fields(auto& self, auto& visit) { NCCL_SKEW_FIELD(text); }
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

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(gpu);
    NCCL_SKEW_FIELD(launched);
    NCCL_SKEW_FIELD(start);
    NCCL_SKEW_FIELD(end);
    NCCL_SKEW_FIELD(idle);
    NCCL_SKEW_FIELD(previous);
    NCCL_SKEW_FIELD(longest);
    NCCL_SKEW_FIELD(longest_length);
    NCCL_SKEW_FIELD(input_age);
    NCCL_SKEW_FIELD(awaited);
  }
};

// An empty one is written first, to say that more will come.
struct KernelActivity {
  static constexpr RecordType kType{30, "kernel_activity", Section::kOperations};
  std::vector<KernelName> names;
  std::vector<KernelRun> runs;
  std::uint64_t dropped = 0;  // kernels lost since the previous record

  static void fields(auto& self, auto& visit) {
    NCCL_SKEW_FIELD(names);
    NCCL_SKEW_FIELD(runs);
    NCCL_SKEW_FIELD(dropped);
  }
};

using ActivityKinds = Kinds<KernelActivity>;

}  // namespace nccl_skew::trace
