// From samples to figures and verdicts.
#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

ClockResult assess(Series series, const Limits& limits);

ClockReport assess(Gathered gathered, const Limits& limits);

}  // namespace nccl_skew::timesync
