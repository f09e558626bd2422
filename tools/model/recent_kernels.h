// Joins CUPTI's kernels to operations.
#pragma once

#include <deque>

#include "segment.h"

namespace nccl_skew {

// One GPU's recent NCCL kernels. `Run` is a trace::KernelRun, or adds to one.
template <class Run>
class RecentKernels {
 public:
  void add(Run run) { runs_.insert(std::ranges::upper_bound(runs_, key(run), {}, key), std::move(run)); }
  void forget_before(RawTime time) { runs_.erase(runs_.begin(), std::ranges::lower_bound(runs_, time, {}, key)); }

  // NCCL announces a launch, calls the driver, and then announces the kernel's operations. In a graph there is no
  // launch, so nothing is found.
  const Run* find(const Call& call) const {
    if (!call.launched) return nullptr;
    const auto run = std::ranges::lower_bound(runs_, call.launched, {}, key);
    return run != runs_.end() && run->launched && run->launched <= call.enqueued ? &*run : nullptr;
  }

  // In a graph: the kernel that began between the announcement and the end of the operation, if only one did.
  const Run* find_in_graph(const Call& call) const {
    const auto run = std::ranges::upper_bound(runs_, call.seen, {}, key);
    if (run == runs_.begin()) return nullptr;
    const Run& last = *std::prev(run);
    const bool only = std::prev(run) == runs_.begin() || key(*std::prev(run, 2)) < call.enqueued;
    return only && !last.launched && last.start >= call.enqueued ? &last : nullptr;
  }

 private:
  static RawTime key(const Run& run) { return run.launched ? run.launched : run.start; }
  std::deque<Run> runs_;
};

}  // namespace nccl_skew
