// The slow path: communicators coming and going, fork and exit.
#pragma once

#include "abi/profiler.h"

namespace nccl_skew::plugin {

struct NewCommunicator {
  std::uint64_t id;
  const char* name;
  int nodes;
  int size;
  int rank;
};

// Both always succeed: on any trouble they warn once, and the job runs unrecorded.
abi::Result open_communicator(int profiler_version, const NewCommunicator& communicator, void** context,
                              int* mask) noexcept;
abi::Result close_communicator(void* context) noexcept;

}  // namespace nccl_skew::plugin
