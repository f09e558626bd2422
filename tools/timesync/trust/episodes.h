// What happened to a clock, and which of its samples the figures should count.
#pragma once

#include "timesync/series/series.h"

namespace nccl_skew::timesync {

inline constexpr Nanos kLongestSettling = 120 * kSecond;

// Completes `series.events`, sorts them, and sets each sample's `counted`. Returns how long the first start-up took.
Nanos find_episodes(Series& series, Nanos interval);

// The counted samples, cut at each event that breaks the offset's course. Summaries are left out.
std::vector<Piece> pieces_of(const Series& series);

}  // namespace nccl_skew::timesync
