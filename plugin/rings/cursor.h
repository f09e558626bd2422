// Takes the new stamps out of successive copies of one ring.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "rings/rings.h"

namespace nccl_skew::plugin {

struct RingStamp {
  std::uint32_t communicator = 0;
  std::uint8_t channel = 0;
  bool stop = false;
  RawTime seen;
  std::uint64_t count = 0;
  GpuTime stamp;
  std::uint64_t unread = 0;   // works just before it whose stamps, if they had any, may have been overwritten
  bool follows_hole = false;  // the very last of those is known to have had none
};

class RingCursor {
 public:
  // `like` says whose ring it is, and when it was copied.
  void take(const Ring& ring, RingStamp like, std::vector<RingStamp>& stamps) {
    std::array<std::uint64_t, kRingSlots> fresh;  // NOLINT(*-member-init)
    auto* end = fresh.begin();
    for (std::size_t slot = 0; slot < kRingSlots; ++slot) {
      const std::uint64_t count = ring[slot].count;
      if (count > taken_ && count % kRingSlots == slot && count < kMostWorks) *end++ = count;
    }
    if (end == fresh.begin()) return;
    std::sort(fresh.begin(), end);
    const std::uint64_t newest_before = std::exchange(newest_, end[-1]);
    const bool lapping = newest_ - fresh.front() >= kRingSlots / 2;
    for (const std::uint64_t count : std::span(fresh.begin(), end)) {
      // A copy is not instant. A gap is an unstamped work only if it is still there in the copy after.
      const std::uint64_t gap = count - taken_ - 1;
      if (gap > 0 && count > newest_before && !lapping) return;
      bool overwritten = gap >= kRingSlots;
      for (std::uint64_t missing = taken_ + 1; missing < count && !overwritten; ++missing)
        overwritten = ring[missing % kRingSlots].count > missing;
      like.count = taken_ = count;
      like.stamp = ring[count % kRingSlots].stamp;
      like.unread = overwritten ? gap : 0;
      like.follows_hole = ring[(count - 1) % kRingSlots].count < count - 1;
      stamps.push_back(like);
    }
  }

  bool used() const { return newest_ > 0; }

 private:
  static constexpr std::uint64_t kMostWorks = std::uint64_t{1} << 44;

  std::uint64_t taken_ = 0;
  std::uint64_t newest_ = 0;
};

}  // namespace nccl_skew::plugin
