// Finds the steps in one rank's sequence of operations, and the changes in their duration.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "util/numbers.h"

namespace nccl_skew {

// One operation of the rank that keeps time.
struct Beat {
  std::uint64_t signature = 0;  // its communicator, function, peer and size
  std::uint64_t bytes = 0;
  std::uint64_t sequence = 0;
  Nanos time = 0;
  Nanos pause = 0;  // before it, until the first of its members arrived
  double wait = 0;  // these two are of all ranks, since the start
  double transfer = 0;
  bool follows_hole = false;
  bool resumes = false;  // after a gap between bursts
  bool timed = true;     // it has usable stamps
  float weight = 1;
};

// A step ends with every `every`th operation that has this signature.
struct Cadence {
  std::uint64_t signature = 0;
  std::size_t every = 1;
  std::uint64_t stride = 1;  // how far that operation's sequence number moves in a step
  std::uint64_t operations = 1;
  std::size_t head_start = 0;  // the count begins at this
};

// A step is the longest pattern that repeats within a minute, else the shortest. Operations far smaller than the
// average, such as a metric's that is logged now and then, have no say. Where all the others are alike, as equal
// buckets are, a step begins with the long pause of its forward pass.
std::optional<Cadence> find_cadence(std::span<const Beat> beats);

// Where the level of `values` shifts and stays shifted, as the first positions of the new levels.
std::vector<std::size_t> find_shifts(const std::vector<double>& values);

// The longest run of them with no gap, which is where a step's length shows.
template <class Item>
std::span<const Item> longest_burst(std::span<const Item> items) {
  std::span<const Item> longest;
  for (std::size_t begin = 0, end = 1; end <= items.size(); ++end) {
    if (end < items.size() && !items[end].resumes) continue;
    if (end - begin > longest.size()) longest = items.subspan(begin, end - begin);
    begin = end;
  }
  return longest;
}

}  // namespace nccl_skew
