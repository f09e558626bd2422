#pragma once

#include "model/source.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// Runs the analysis, and adds each host against the others, each daemon's claims, and each clock and GPU timer
// against its host's raw clock.
void gather_from_trace(Source& source, Gathered& gathered);

}  // namespace nccl_skew::timesync
