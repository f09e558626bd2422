// The parts of a report that tell how fast the job went.
#pragma once

#include <array>
#include <ostream>

#include "model/report/report.h"

namespace nccl_skew {

// "41.2 GB/s", and then its share of the comparable rate.
std::array<std::string, 2> describe_bandwidth(const std::optional<Bandwidth>& bandwidth);

void write_steps(std::ostream& out, const Report& report);
void write_baseline(std::ostream& out, const Report& report);
void write_history(std::ostream& out, const Report& report, bool everything);

}  // namespace nccl_skew
