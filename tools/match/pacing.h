// How long matching waits for records.
#pragma once

#include "nccl_skew/time.h"

namespace nccl_skew {

struct Pacing {
  Nanos horizon;    // an operation is given up as incomplete when a member's record is this much behind the others'
  Nanos write_lag;  // a record may be read this long after its operation ended
  bool prompt;      // segments go as soon as they can be aligned at all
};
inline constexpr Pacing kAfterwards{120 * kSecond, 3 * kSecond, false};
// A live reader goes by heartbeats, which vouch for all that ended before them.
inline constexpr Pacing kLive{10 * kSecond, 100 * kMillisecond, true};

}  // namespace nccl_skew
