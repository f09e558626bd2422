#include "program.h"

namespace nccl_skew {
namespace {

std::uint64_t pair_of(std::uint32_t previous, std::uint32_t token) { return std::uint64_t{previous} << 32 | token; }

}  // namespace

Program::Program(std::span<const KernelNode> step, const KernelNode& next)
    : first_nth_(step.front().nth), stride_(std::max(next.nth - step.front().nth, 1U)) {
  for (std::uint32_t previous = step.back().token; const KernelNode& kernel : step) {
    const auto [landmark, fresh] =
        landmarks_.emplace(pair_of(std::exchange(previous, kernel.token), kernel.token), positions_.size());
    // A run of one token may be longer in another step.
    if (!fresh || landmark->first == pair_of(kernel.token, kernel.token)) landmark->second = kNobody;
    positions_.push_back({kernel.token});
  }
  std::erase_if(landmarks_, [](const auto& landmark) { return landmark.second == kNobody; });
}

Index Program::position_of(const KernelNode& kernel, const Cursor& cursor) const {
  if (positions_.empty() || kernel.out_of_turn) return kNobody;
  if (kernel.token != cursor.token && !landmarks_.empty()) {
    if (const auto found = landmarks_.find(pair_of(cursor.token, kernel.token));
        found != landmarks_.end() && !kernel.follows_hole)
      return found->second;
  }
  if (landmarks_.empty() && kernel.token == positions_.front().token) {
    const std::int64_t stride = stride_;
    const auto phase =
        static_cast<Index>((static_cast<std::int32_t>(kernel.nth - first_nth_) % stride + stride) % stride);
    if (phase == 0 || stride_ == positions_.size()) return phase;
  }
  if (cursor.next == kNobody) return kNobody;
  const std::size_t skipped = kernel.follows_hole ? 1 : 0;
  for (std::size_t ahead = skipped; ahead <= skipped * kReach; ++ahead) {
    const auto position = static_cast<Index>((cursor.next + ahead) % positions_.size());
    if (positions_[position].token == kernel.token) return position;
  }
  return kNobody;
}

std::size_t Program::label(std::span<KernelNode> kernels, Cursor& cursor) const {
  const auto size = static_cast<Index>(positions_.size());
  std::size_t unplaced = 0;
  for (std::size_t i = 0, burst = 0; i < kernels.size(); ++i) {
    KernelNode& kernel = kernels[i];
    if (kernel.resumes) {
      cursor = {.step = cursor.step + 1};
      burst = i;
    }
    kernel.position = position_of(kernel, cursor);
    if (!kernel.out_of_turn) cursor.token = kernel.token;
    if (kernel.position == kNobody) {
      kernel.step = cursor.next == kNobody ? ++cursor.step : cursor.step;
      ++unplaced;
      continue;
    }
    // What came before the first landmark is placed backwards from it.
    for (Index position = kernel.position, back = 1; cursor.next == kNobody && back <= i - burst; ++back, --unplaced) {
      position = (position + size - 1) % size;
      if (positions_[position].token != kernels[i - back].token) break;
      kernels[i - back].position = position;
      kernels[i - back].step = cursor.step;
    }
    if (cursor.next != kNobody && (cursor.next == 0 || kernel.position + size / 2 < cursor.next)) ++cursor.step;
    kernel.step = cursor.step;
    cursor.next = (kernel.position + 1) % size;
  }
  return unplaced;
}

}  // namespace nccl_skew
