// Looks for signs of a fault in the times of a process's calls alone. Ranks wait for each other, so all see the same.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "nccl_skew/time.h"

namespace nccl_skew::plugin {

// Nearly e to the minus this many time constants. The plugin does not link the maths library.
constexpr double kept_after(double time) { return 1 / (1 + time * (1 + time * (0.5 + time / 6))); }

// A pause is a gap between two calls that is well beyond the longest of an ordinary block. Gaps after operations of
// different sizes are kept apart, since a server's prefill takes longer than its decoding.
class Pauses {
 public:
  // By how much the gap before this call was too long, or 0.
  Nanos take(RawTime at, std::uint64_t bytes) {
    Size& size = sizes_[std::exchange(last_size_, static_cast<std::size_t>(std::bit_width(bytes)) / 4)];
    const Nanos gap = last_ ? at - last_ : 0;
    last_ = at;
    size.longest = std::max(size.longest, gap);
    const Nanos excess = gap - size.usual;
    return size.blocks >= kBlocksToLearn && excess > std::max(size.usual / 2, kShortest) ? excess : 0;
  }

  // The usual falls at once and rises slowly, so it stays that of the sound blocks while there are any.
  void end_block() {
    for (Size& size : sizes_) {
      const Nanos longest = std::exchange(size.longest, 0);
      if (longest == 0) continue;
      const bool learning = size.blocks < kBlocksToLearn;
      size.blocks += learning ? 1 : 0;
      size.usual += size.blocks <= 2       ? longest - size.usual
                    : longest < size.usual ? (longest - size.usual) / (learning ? 1 : 4)
                                           : std::min(longest - size.usual, size.usual / 1024 + 1);
    }
  }

 private:
  static constexpr Nanos kShortest = 500 * kMicrosecond;
  static constexpr int kBlocksToLearn = 8;
  struct Size {
    Nanos longest = 0;  // in this block
    Nanos usual = 0;
    int blocks = 0;
  };
  std::array<Size, 17> sizes_;
  std::size_t last_size_ = 0;
  RawTime last_;
};

// A job is watched more closely while pauses recur, while it is slower than it was, and a little as it begins.
class Watch {
 public:
  void take_pause(RawTime at, std::uint64_t tick, Nanos excess) {
    constexpr double kAlarming = 25 * kMillisecond;
    constexpr double kMostOfOne = 15 * kMillisecond;
    const double fading = kept_after(seconds(at - std::exchange(paused_at_, at)) / seconds(kMemory));
    paused_ = paused_ * fading + std::min(static_cast<double>(excess), kMostOfOne);
    if (paused_ >= kAlarming) until_ = at + kMemory;

    // The machine's small hiccups must not break a fault's rhythm.
    largest_ = std::max(largest_ * fading, static_cast<double>(excess));
    if (2 * static_cast<double>(excess) < largest_) return;
    previous_interval_ = std::exchange(interval_, tick - std::exchange(tick_, tick));
  }

  // `pace` is the time for one tick, over a window of `length`. Returns whether the job has slowed.
  bool take_window(RawTime at, Nanos length, double pace) {
    constexpr double kLeastSlowing = 0.02;
    constexpr double kNewPhase = 0.3;
    if (!began_) began_ = at;
    heat_ = heat_ * kept_after(seconds(length) / kCoolingSeconds) + (alarmed(at) ? seconds(length) : 0);
    const double previous = std::exchange(last_pace_, pace);
    if (usual_pace_ == 0 || pace < (1 - kNewPhase) * usual_pace_) {
      usual_pace_ = pace;
      return slow_ = false;
    }
    const double change = std::min(pace / usual_pace_ - 1, kNewPhase);
    const bool slow = change > std::max(kLeastSlowing, 4 * noise_);
    usual_pace_ += usual_pace_ * change / (slow ? 128 : 8);
    noise_ += (std::min(std::abs(pace / previous - 1), kNewPhase) - noise_) / 32;
    const bool slowed = std::exchange(slow_, slow) && slow;
    if (slowed) until_ = at + kMemory;
    return slowed;
  }

  bool alarmed(RawTime now) const { return now < until_; }
  // How many times the share of stamps is doubled. That fades, since a job's own regular pauses look like a fault's.
  unsigned boost(RawTime now) const {
    if (!alarmed(now)) return now - began_ < 2 * kMemory ? 2 : 0;
    return heat_ < 20 ? 4 : heat_ < 40 ? 3 : heat_ < 80 ? 2 : 1;
  }

  struct Rhythm {
    std::uint64_t last = 0;  // the tick of the last pause
    std::uint64_t next = 0;
  };
  // Of pauses that come regularly, and too seldom for bursts to meet them often.
  std::optional<Rhythm> rhythm(std::uint64_t block) const {
    const std::uint64_t apart = std::max(interval_, previous_interval_) - std::min(interval_, previous_interval_);
    return interval_ >= 4 * block && apart <= block / 2 ? std::optional(Rhythm{tick_, tick_ + interval_})
                                                        : std::nullopt;
  }

 private:
  static constexpr Nanos kMemory = 10 * kSecond;
  static constexpr double kCoolingSeconds = 600;
  static double seconds(Nanos time) { return static_cast<double>(time) / kSecond; }

  RawTime began_;
  RawTime until_;
  double heat_ = 0;  // seconds spent watching

  RawTime paused_at_;
  double paused_ = 0;
  double largest_ = 0;
  std::uint64_t tick_ = 0;
  std::uint64_t interval_ = 0;
  std::uint64_t previous_interval_ = 0;

  double usual_pace_ = 0;
  double last_pace_ = 0;
  double noise_ = 0.005;
  bool slow_ = false;  // in the last window
};

}  // namespace nccl_skew::plugin
