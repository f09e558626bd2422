// The wording that text and HTML share.
#pragma once

#include "report.h"

namespace nccl_skew::timesync {

// "node3 ptp4l"
std::string title_of(const ClockResult& clock);
// "within", "too coarse to judge"
std::string_view describe(Verdict verdict);
// "stepped by +1.20 ms". It leaves out the time.
std::string describe(const Event& event);
// The date and time where they are known, else "+90.0 s".
std::string describe_time(const ClockResult& clock, Nanos time);
// "+12.3 ± 0.4 ppb"
std::string describe(const Drift& drift);
// "node3: rogue_grandmaster from 2026-03-01 02:10:07 UTC: it follows ..."
std::string describe(const TimeFinding& finding);
std::string describe(const Holdover& holdover, Nanos limit);
std::string describe(const Warmth& warmth);
// An operator's three questions about SyncE, in their order, each with its answer.
std::vector<std::string> describe_synce(const ClockReport& report);
// One sentence on all the clocks.
std::string headline(const ClockReport& report);

// "+41.2 ms", and in years where a clock has no epoch in common with its reference.
std::string format_offset(double nanoseconds);
std::string format_ppb(double ppb);

}  // namespace nccl_skew::timesync
