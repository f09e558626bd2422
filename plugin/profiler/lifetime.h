// The slow path: communicators coming and going, fork and exit.
#pragma once

#include "abi/profiler.h"

namespace nccl_skew::plugin {

inline constexpr const char* kProfilerName = "nccl-skew";

struct NewCommunicator {
  std::uint64_t id;
  const char* name;
  int nodes;
  int size;
  int rank;
  void* logger;  // NCCL's, for a chained profiler
};

class Recorder;

// Sets NCCL's mask, which is one variable for the whole process, but leaves out GPU stamps where they would do harm.
void ask_for(std::uint64_t events, Recorder* recorder, int* mask);

// Both always succeed: on any trouble they warn once, and the job runs unrecorded.
abi::Result open_communicator(int profiler_version, const NewCommunicator& communicator, void** context,
                              int* mask) noexcept;
abi::Result close_communicator(void* context) noexcept;

}  // namespace nccl_skew::plugin
