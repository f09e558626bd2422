#include "nccl_skew/compute_log.h"

#include <algorithm>

namespace nccl_skew {
namespace {

constexpr std::size_t kMostWaiting = 1 << 16;
constexpr std::size_t kFurthestBack = 8;
// Kernels of one stream follow each other more closely than this.
constexpr Nanos kShortestPause = 10 * kMicrosecond;

}  // namespace

void ComputeLog::add_compute(const Kernel& kernel) {
  if (compute_.size() == kMostWaiting) {
    busy_until_ = compute_.front().end;
    compute_.pop_front();
  }
  compute_.push_back(kernel);
}

std::uint8_t ComputeLog::ended_during_pause(Nanos until) const {
  std::size_t found = 0;
  for (std::size_t back = 1; busy_until_ && back <= nccl_ends_.size(); ++back) {
    const Nanos end = nccl_ends_[back - 1];
    if (wrapping_sub(end, *busy_until_) >= kShortestPause && end <= until &&
        (found == 0 || end > nccl_ends_[found - 1]))
      found = back;
  }
  return static_cast<std::uint8_t>(found);
}

std::optional<KernelInput> ComputeLog::add_nccl(const Kernel& kernel) {
  KernelInput input;
  for (; !compute_.empty() && compute_.front().launch < kernel.launch; compute_.pop_front()) {
    const Kernel& compute = compute_.front();
    if (const std::uint8_t back = ended_during_pause(compute.start)) input.awaited = back;
    busy_until_ = std::max(busy_until_.value_or(compute.end), compute.end);
  }
  const bool known = kernel.launch > last_launch_ && busy_until_ && *busy_until_ <= kernel.start;
  last_launch_ = std::max(last_launch_, kernel.launch);
  nccl_ends_.push_front(kernel.end);
  if (nccl_ends_.size() > kFurthestBack) nccl_ends_.pop_back();
  if (!known) return std::nullopt;
  input.age = wrapping_sub(kernel.start, *busy_until_);
  return input;
}

}  // namespace nccl_skew
