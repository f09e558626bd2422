// MTIE, TDEV and ADEV, as ITU-T G.810 and NIST SP 1065 define them. Each takes linear time for one tau.
#pragma once

#include "drift.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// Evenly spaced offsets. A log with holes gives several runs, and no window reaches across a hole.
using Runs = std::vector<std::vector<double>>;

// All are for tau = m intervals, in the offsets' unit, and give nothing when no run is long enough.
std::optional<double> mtie(const Runs& runs, std::size_t m);
std::optional<double> tdev(const Runs& runs, std::size_t m);
// Per interval. `stride` is 1 for the overlapping estimator, and m for the plain one.
std::optional<double> adev(const Runs& runs, std::size_t m, std::size_t stride = 1);

// Puts samples on a grid, less `ppb` of drift. Up to three missing samples in a row are interpolated.
Runs resample(const std::vector<Piece>& pieces, Nanos interval, double ppb);

// At 1, 2, 5, 10... intervals.
std::vector<StabilityPoint> stability_of(const Runs& runs, Nanos interval);

}  // namespace nccl_skew::timesync
