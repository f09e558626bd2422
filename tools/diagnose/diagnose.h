// Measurements in, findings out. No diagnosis knows where the data came from, or how the job was divided.
#pragma once

#include "diagnose/baseline/baseline.h"
#include "diagnose/clock/clock.h"
#include "diagnose/fabric/fabric.h"
#include "measure/measure.h"

namespace nccl_skew {

// Runs every diagnosis that needs only the job. `clocks` has observed the same segments as the attribution.
Report diagnose(Measurements measured, const ClockJudge& clocks);

}  // namespace nccl_skew
