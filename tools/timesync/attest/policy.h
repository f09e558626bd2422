// Where a cluster's time may come from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nccl_skew/time.h"

namespace nccl_skew::timesync {

struct Policy {
  bool given = false;
  std::vector<std::string> grandmasters;  // empty allows any
  std::optional<std::int64_t> max_clock_class;
  std::optional<std::int64_t> max_steps_removed;
  std::optional<Nanos> max_path_delay;
  std::optional<Nanos> max_offset;
  bool authenticated = false;
  std::string min_quality_level;

  // For a path's growth, a second source and holdover.
  Nanos tolerance() const { return max_offset.value_or(100 * kMicrosecond); }
  bool allows(std::string_view source) const;
};

// From TOML. With no path, it allows everything. Throws Error.
Policy read_policy(const std::string& path);

}  // namespace nccl_skew::timesync
