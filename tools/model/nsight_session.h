// What a merge needs to know of a report, from its SQLite export.
#pragma once

#include <string>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew {

struct NsightSession {
  std::string host;
  WallTime started;
  Nanos duration = 0;
  std::vector<std::pair<Nanos, std::string>> marks;  // the plugin's, with times from the session's start
  std::uint64_t ranges = 0;                          // of NVTX, anybody's
};

}  // namespace nccl_skew
