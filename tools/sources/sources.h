#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/source.h"

namespace nccl_skew {

struct OpenedJob {
  std::unique_ptr<Source> source;
  std::vector<std::string> warnings;  // files that were passed over, and the other jobs that were found
  Skipped skipped;                    // in opening; the source counts the rest
};

// Of several jobs, the one with this id, or the newest if it is empty. With `last`, only that much of its end is read.
// With a `transport`, all its processes call this. Another tool's files are then opened by the first alone, and the
// others get no source. Throws Error.
OpenedJob open_job(const std::vector<std::string>& paths, const std::string& job_id, std::optional<Nanos> last = {},
                   Transport* transport = nullptr);

}  // namespace nccl_skew
