// Forecasts holdover from an oscillator's own past.
//
// Input: its daemon's corrections and offsets. Statistic: for each moment, how long the clock would have kept within
// the limit had the correction been frozen then. Forecast: a share of the shortest of those.
#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// Nothing with too short a history. `left` is not set.
std::optional<Holdover> forecast_holdover(Piece samples, Nanos limit);

// Nothing unless the temperature has moved.
std::optional<Warmth> relate_to_temperature(std::span<const Reading> readings);

}  // namespace nccl_skew::timesync
