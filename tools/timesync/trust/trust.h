// A daemon's small offsets show only that it follows its source. These find reasons not to believe that the clock is
// right.
#pragma once

#include "episodes.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

// Each is a sentence. They come after `find_episodes`.
std::vector<std::string> find_doubts(const Series& series, Nanos limit);
void distrust(ClockResult& clock, const std::string& doubt);

// For what only a host's several daemons show together. `from_path` says, for each clock, that its host is a file's
// name.
void distrust_across_daemons(std::vector<ClockResult>& clocks, const std::vector<bool>& from_path);

}  // namespace nccl_skew::timesync
