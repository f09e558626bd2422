// Watches this machine's clocks, with the code that the plugin uses. It sets and steers nothing.
#pragma once

#include <atomic>

#include "nccl_skew/clock/daemon.h"
#include "timesync/series/series.h"

namespace nccl_skew::timesync {

struct Watched {
  Gathered gathered;
  // As things stood at the end.
  std::vector<trace::SyncStatus> phcs;  // in the order in which the plugin tries them
  std::optional<std::size_t> chosen;    // the one that it would use
  bool misnamed = false;                // NCCL_SKEW_PHC names none of them
  std::optional<clock::Claim> ptp4l;
  std::optional<clock::Claim> chrony;
};

// It goes on past `duration` until each PHC has been seen to run or to stall, and ends early once `stop` is set.
Watched watch_machine(Nanos duration, bool probe_gpus, const std::atomic<bool>& stop);

}  // namespace nccl_skew::timesync
