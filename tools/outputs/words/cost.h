// What things cost, in the words that the text and the page share. Each is empty if there is nothing to say.
#pragma once

#include "model/report/report.h"

namespace nccl_skew {

// "Without this, steps would take 92 ms, not 118 ms: 22% of the run (19% to 25%), 1.2 GPU-hours."
std::string describe_cost(const Report& report, const Finding& finding);
// With everything mended, and how much of that is the job's own.
std::string describe_job_cost(const Report& report);
// What share was stamped.
std::string describe_bursts(const Report& report);
// Which ranks have no trace.
std::string describe_blind_spot(const Report& report);

}  // namespace nccl_skew
