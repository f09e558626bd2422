// What was not seen, and which findings that puts in doubt.
//
// Input: the source's losses, and the job's traffic. It makes warnings, and takes "proven" from findings.
#pragma once

#include "measure/measure.h"

namespace nccl_skew {

void warn_of_lost_records(const Measurements& measured, Report& report);
void warn_of_gaps(const Losses& losses, Report& report);
void warn_of_lost_telemetry(const Measurements& measured, Report& report);

void doubt_for_hidden_broadcasts(const Losses& losses, Report& report);
void doubt_for_inferred_times(Report& report);
void doubt_for_other_libraries(const Traffic& traffic, Report& report);

}  // namespace nccl_skew
