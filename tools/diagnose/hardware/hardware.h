// What the GPUs, the cgroups and the RDMA ports said.
//
// Input: their episodes. Test: whether one falls in a finding's time and place, and stands out from the other hosts'.
// It makes no finding, and quotes in those that there are.
#pragma once

#include "measure/measure.h"

namespace nccl_skew {

void quote_hardware(const HardwareLog& log, Report& report);

}  // namespace nccl_skew
