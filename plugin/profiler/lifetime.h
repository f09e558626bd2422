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

// Around a call that makes a communicator. For a split, NCCL's communicator `parent` stands in for the rest. The index
// is 0 if the call is not followed. `open_communicator` ends one that succeeds.
std::uint32_t begin_rendezvous(std::uint64_t id, int rank, int size, const void* parent) noexcept;
void end_rendezvous(std::uint32_t index, bool failed) noexcept;

// As nccl_skew/marks.h describes.
int mark(int kind, const char* name, std::int64_t step) noexcept;

}  // namespace nccl_skew::plugin
