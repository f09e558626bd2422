// Hands a timeline to the nsys that is profiling this process, as NVTX events that carry their own times.
#pragma once

#include "nvtxt.h"

namespace nccl_skew::exporting {

// False if the build had no NVTX headers with deferred events.
bool can_replay();

// nsys drops what lies outside its session, so the timeline is moved to begin now, and this returns when it has ended.
void replay(const std::vector<NvtxtRow>& rows);

}  // namespace nccl_skew::exporting
