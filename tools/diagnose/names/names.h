// Puts a job in its owner's words.
//
// A group is named by PyTorch's description of it, or else by the role that its traffic shows. A finding is placed in
// the group and phase that have most of it, and at its worst step.
#pragma once

#include "measure/measure.h"

namespace nccl_skew {

// Fills in each communicator's role and label.
void name_groups(const std::map<Index, GroupUse>& uses, Job& job);

void place_findings(const Measurements& measured, Report& report);

}  // namespace nccl_skew
