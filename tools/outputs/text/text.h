// The report for a terminal.
#pragma once

#include <ostream>

#include "model/report/report.h"

namespace nccl_skew {

// It fits a screen: long tables show their worst rows, unless `everything` is asked for.
void write_text(std::ostream& out, const Report& report, bool everything);

}  // namespace nccl_skew
