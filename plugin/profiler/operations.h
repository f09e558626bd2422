// The callbacks that come once for an operation, on the thread that launches it. `version` is the interface's.
#pragma once

#include "abi/profiler.h"
#include "record/recorder.h"

namespace nccl_skew::plugin {

inline constexpr auto kRelaxed = std::memory_order_relaxed;

Handle start_call(Recorder& recorder, Handle context, const abi::CollCall& call, bool message);
Handle start_collective(Recorder& recorder, int version, Handle context, const abi::Event& from, bool copy_engine);
Handle start_message(Recorder& recorder, int version, Handle context, const abi::Event& from);

}  // namespace nccl_skew::plugin
