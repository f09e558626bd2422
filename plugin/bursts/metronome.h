// Counts time in a way that all ranks share without talking: by the sequence numbers of the busiest series of
// collectives. A count of the process's own calls would not do, since one extra call would put a rank out for good.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace nccl_skew::plugin {

class Metronome {
 public:
  // Whether the call is a tick. A series is a communicator and a function.
  bool take(std::uint64_t series, std::uint64_t sequence) {
    if (series != series_ && sequence < next_ && ++passed_over_ < kPatience) {
      if (run_ == 0) return false;
      if (run_ == last_run_ && run_ <= kLongestBlock / 2) step_ = std::max(step_, run_);
      last_run_ = std::exchange(run_, 0);
      return false;
    }
    series_ = series;
    next_ = sequence + 1;
    passed_over_ = 0;
    ++run_;
    return true;
  }

  std::uint64_t next() const { return next_; }
  // A power of two of ticks. It holds two steps, and so a whole one, where other calls show how long a step is.
  std::uint64_t block() const {
    std::uint64_t ticks = kShortestBlock;
    while (ticks < 2 * step_) ticks *= 2;
    return ticks;
  }

  static constexpr std::uint64_t kShortestBlock = 256;
  static constexpr std::uint64_t kLongestBlock = 2048;

 private:
  static constexpr std::uint32_t kPatience = 4096;  // calls, after which a series that has stopped is replaced

  std::uint64_t series_ = UINT64_MAX;
  std::uint64_t next_ = 0;
  std::uint32_t passed_over_ = 0;
  std::uint64_t run_ = 0;  // of ticks with no other call between
  std::uint64_t last_run_ = 0;
  std::uint64_t step_ = 0;
};

}  // namespace nccl_skew::plugin
