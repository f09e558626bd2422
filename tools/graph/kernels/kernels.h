// Each rank's NCCL kernels in the order of its program. They are the nodes of the dependency graph:
//
//   start   = the later of (when an earlier kernel's input was ready; the finish that compute waits for)
//   ready   = start + the rank's own work, on its GPU or its host
//   arrival = the later of (ready; the finish of the kernel that it queues behind)
//   finish  = the latest of the arrivals that it needs + transfer
#pragma once

#include "model/report/thresholds.h"
#include "timed_calls.h"

namespace nccl_skew {

// How many kernels back a dependency may lie, plus one.
inline constexpr std::size_t kReach = 8;

// A kernel's edges, as numbers of kernels back in its rank's program. 0 is none.
struct Edges {
  std::uint8_t base = 1;       // its compute goes on from where that kernel's input was ready
  std::uint8_t awaited = 1;    // and first waits for that kernel to finish
  std::uint8_t behind = 0;     // it cannot arrive before that kernel finishes
  bool always_queued = false;  // so that nothing is known of the work before it
};

struct KernelNode {
  enum class Sight : std::uint8_t {
    kNone,    // it follows an operation that was lost or has no stamps
    kExact,   // its start and ready are both known
    kHidden,  // it queued behind another, so `ready` is known only by a bound
    kVague,   // `ready` is known, but it goes on from a hidden one
  };

  Nanos launch = kMinTime;  // if known
  Nanos arrival = 0;
  Nanos finish = 0;
  Nanos start = 0;
  Nanos ready = 0;
  std::uint64_t signature = 0;  // as in Call
  Index call = kNobody;         // its first, among its rank's of this segment
  Index last_call = kNobody;    // the one that finishes last
  Index communicator = 0;
  std::uint32_t token = 0;  // what it does, whatever its exact size
  std::uint32_t nth = 0;    // of its function on its communicator, not counting small ones
  float bytes = 0;
  float pause = 0;           // from its rank's previous finish to the first arrival of any member
  float slack = 0;           // one that queues behind it arrives within this of its finish
  float descent = 0;         // or this much later, after a tree's early stop
  float tail = 0;            // how much later than `finish` it may really have finished
  Index position = kNobody;  // in its role's step
  std::uint32_t step = 0;    // counts its rank's steps, or its kernels where no step is known
  std::uint16_t stream = 0;
  Edges edges;
  Sight sight = Sight::kNone;
  Function function = Function::kUnknown;
  bool stamped = false;
  bool finish_known = false;
  bool follows_hole = false;
  bool resumes = false;         // after a gap between bursts
  bool out_of_turn = false;     // its successors were in an earlier segment
  bool launched_ahead = false;  // before the previous one had finished
  bool queued = false;
  bool ready_is_bound = false;  // it may have been later

  bool is_large() const { return bytes > 4096; }
  // Other tools' spans may overlap by a little where the kernels did not.
  bool precedes(const KernelNode& later) const { return stamped && as_real(finish - later.arrival) <= slack; }
  // `latency` is what the later one's position has been seen to need, to start once its turn has come. One that
  // was launched after this had finished did not queue, however soon it came: its host had waited.
  bool holds_up(const KernelNode& later, float latency) const {
    // Beside a long transfer of another lane, steady compute may end at about the same time in every step.
    const bool same_lane = communicator == later.communicator || (stream != 0 && stream == later.stream);
    const float near = same_lane ? slack : std::min(slack, static_cast<float>(threshold::kLaunchGap));
    const auto gap = static_cast<float>(later.arrival - finish);
    return stamped && later.launch < finish && gap >= -near &&
           gap <= std::max(near + descent, later.launched_ahead ? latency : 0);
  }
};

// One rank's kernels: the last of the previous segment, and then this segment's.
struct Chain {
  std::vector<KernelNode> kernels;
  std::size_t carried = 0;
  std::uint32_t dropped = 0;  // from its front, so a kernel's number is this plus its index

  // Where the listing has got to.
  std::uint64_t last_batch = 0;
  std::uint64_t series = 0;  // of the last large kernel
  std::uint32_t small_in_series = 0;

  std::span<KernelNode> fresh() { return std::span(kernels).subspan(carried); }
};

// Moves the chain on to this segment. It sets each call's `kernel`.
void list_kernels(const Layout& layout, std::span<const Outcome> outcomes, Index rank,
                  std::vector<TimedCall>& timed_calls, Chain& chain);

// Of the kernels before `index` that had finished when it arrived, how many back the last to do so is. 0 for none.
template <class Eligible>
std::uint8_t last_finished(std::span<const KernelNode> kernels, std::size_t index, Eligible eligible) {
  std::size_t found = 0;
  for (std::size_t back = 1; back < kReach && back <= index; ++back) {
    const KernelNode& earlier = kernels[index - back];
    if (earlier.precedes(kernels[index]) && (found == 0 || earlier.finish > kernels[index - found].finish) &&
        eligible(earlier, back))
      found = back;
  }
  return static_cast<std::uint8_t>(found);
}

// How many back the kernel is that it queued behind. 0 for none.
inline std::uint8_t queued_behind(std::span<const KernelNode> kernels, std::size_t index, float latency) {
  return last_finished(kernels, index, [&](const KernelNode& earlier, std::size_t) {
    return earlier.holds_up(kernels[index], latency);
  });
}

inline std::uint8_t last_finished(std::span<const KernelNode> kernels, std::size_t index) {
  return last_finished(kernels, index, [](const KernelNode&, std::size_t) { return true; });
}

}  // namespace nccl_skew
