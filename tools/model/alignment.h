// What alignment learned about the clocks during one segment.
#pragma once

#include <optional>
#include <vector>

#include "job.h"
#include "util/numbers.h"

namespace nccl_skew {

// An offset, as a whole part and a remainder with its bounds, since a double cannot hold Unix nanoseconds.
struct Offset {
  Nanos estimate = 0;
  Interval error;  // the truth minus the estimate

  Interval bounds() const { return error + as_real(estimate); }
};

struct ClockStep {
  Nanos time = 0;
  Nanos size = 0;
};

struct HostAlignment {
  bool present = false;  // it took part in this segment, and has a clock
  trace::ClockSource source = trace::ClockSource::kSystem;
  std::vector<Offset> offsets;  // its clock minus the reference host's, at each of Alignment::instants
  std::vector<RawTime> raw;     // its raw clock at each of them
  double doubt = kInfinity;     // how far the estimate may plausibly be off; the bounds are often far wider
  std::vector<ClockStep> steps;
  std::optional<trace::SyncStatus> status;  // the latest about `source`
  std::vector<trace::SyncStatus> troubles;  // the first report of each, from around the segment
};

struct RankAlignment {
  bool present = false;
  Interval error;       // of its stamps in job time, against the reference host
  Interval host_error;  // of its stamps, against its own host
  Offset timer_offset;  // globaltimer minus its host's clock, at the segment's end
  WallTime timer_offset_at;
  std::vector<ClockStep> steps;
};

// A message that arrived, by the hosts' clocks as they stand, this long before it was sent.
struct Violation {
  Index sender = 0;
  Index receiver = 0;
  Nanos time = 0;
  double size = 0;
};

struct Alignment {
  std::vector<Nanos> instants;  // evenly from the segment's start to its end, in job time
  Index reference = 0;          // the host with the median clock
  std::vector<HostAlignment> hosts;
  std::vector<RankAlignment> ranks;
  std::vector<Violation> violations;
  bool contradictory = false;  // the evidence broke the model's assumptions, so there are no bounds between hosts
};

// The index of the median. Of two middle values it takes the one in closer company.
inline std::size_t median_position(const std::vector<double>& values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t one) { return values[one]; });
  const std::size_t low = (values.size() - 1) / 2;
  if (values.size() == 2) return 0;
  if (values.size() % 2 == 1) return order[low];
  const auto step_after = [&](std::size_t i) { return values[order[i + 1]] - values[order[i]]; };
  return order[step_after(low - 1) <= step_after(low + 1) ? low : low + 1];
}

}  // namespace nccl_skew
