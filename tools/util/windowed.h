// Sums over a live job's moving window. Sums cannot forget, so they are kept twice: over the whole window, and since
// its last turn, which comes every half of its length. Until the first turn, as in a report, there is only the one.
#pragma once

#include <memory>
#include <utility>

namespace nccl_skew {

template <class Sums>
class Windowed {
 public:
  Windowed() = default;
  explicit Windowed(Sums empty) : whole_(std::move(empty)) {}

  // These give the whole window's. What is put there directly, as by another shard, is gone at the next turn.
  Sums& operator*() { return whole_; }
  const Sums& operator*() const { return whole_; }
  Sums* operator->() { return &whole_; }
  const Sums* operator->() const { return &whole_; }

  // Returns what `how` does for the whole window's.
  [[gnu::always_inline]] auto change(const auto& how) {
    if (recent_) how(*recent_);
    return how(whole_);
  }
  // Forgets what came before the last turn.
  void turn(Sums empty = {}) {
    if (recent_) whole_ = std::move(*recent_);
    recent_ = std::make_unique<Sums>(std::move(empty));
  }

 private:
  Sums whole_{};
  std::unique_ptr<Sums> recent_;
};

}  // namespace nccl_skew
