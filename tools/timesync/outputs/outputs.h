#pragma once

#include <ostream>

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// Unless `all` is set, it keeps to the most worrying clocks, and to the first events of each.
void write_text(std::ostream& out, const ClockReport& report, bool all);
void write_json(std::ostream& out, const ClockReport& report);
void write_html(std::ostream& out, const ClockReport& report);

}  // namespace nccl_skew::timesync
