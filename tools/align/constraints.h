// Reads the order of events out of a segment whose times have been estimated.
#pragma once

#include <functional>

#include "align/causality.h"
#include "model/segment.h"

namespace nccl_skew {

// In a Causality, hosts come first and GPUs after them.
inline Index gpu_clock(const Job& job, Index rank) { return static_cast<Index>(job.hosts.size()) + rank; }

// Sets aside the few visits that leave a collective before another rank arrives. When many do, the estimate is at
// fault, and they stay as evidence against it.
void set_aside_acausal(Segment& segment);

// `latest` gives the latest job time that a rank's stamp can stand for.
void add_constraints(const Job& job, const Segment& segment, Index reference_host,
                     const std::function<double(Index, GpuTime)>& latest, Causality& causality);

}  // namespace nccl_skew
