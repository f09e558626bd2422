// The fast path. After a thread's first callback, these take no lock, allocate nothing and make no system call,
// except once for a communicator whose rings are diverted.
#pragma once

#include "abi/profiler.h"
#include "record/recorder.h"

namespace nccl_skew::plugin {

template <int kVersion>
abi::Result start_event(void* context, void** handle, abi::Event* event);
abi::Result stop_event(void* handle);
abi::Result record_state(void* handle, int state, abi::StateArgument* argument);

class Chain;

// Directs callbacks to a recorder, through the chain if there is one. With neither, as in the child of a fork, they
// do nothing.
void attach_callbacks(Recorder* recorder, Chain* chain);

}  // namespace nccl_skew::plugin
