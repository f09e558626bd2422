// Which collectives are stamped, when stamping all would cost the job more than its budget.
// docs/method/bursts.md has the method.
//
// Ticks are cut into blocks, and of every 2^shift blocks one is stamped. It is found by halving, with a hash of the
// place for each half, so a rank with a higher shift or a shorter block stamps a part of what the others do.
#pragma once

#include "bursts/metronome.h"
#include "bursts/watch.h"
#include "nccl_skew/sampling.h"

namespace nccl_skew::plugin {

// What asking NCCL for one collective's stamps takes from the job, by its users' measurements.
constexpr Nanos cost_of_stamps(std::uint64_t bytes, bool one_host, bool with_phases) {
  constexpr std::uint64_t kSmall = 128 << 10;
  return (!one_host ? 1 : bytes <= kSmall ? 8 : with_phases ? 4 : 1) * kMicrosecond;
}

class Schedule {
 public:
  struct Call {
    std::uint64_t series = 0;
    std::uint64_t sequence = 0;
    std::uint64_t bytes = 0;
    Nanos cost = 0;
    RawTime at;
  };
  struct alignas(4) Choice {
    bool stamped = true;
    std::uint16_t weight = 0;  // as in trace::Operation
  };

  explicit Schedule(double budget) : budget_(budget) {}

  // For the calls up to the next tick, and that one.
  Choice choice() const { return choice_; }

  // Returns the pause before the call, while some calls go unstamped.
  Nanos take(const Call& call) {
    const bool thinned = choice_.weight > 0 || !choice_.stamped;
    const Nanos pause = pauses_.take(call.at, call.bytes);
    if (pause > 0) watch_.take_pause(call.at, metronome_.next(), pause);
    if (!window_began_) window_began_ = call.at;
    cost_ += call.cost;
    const bool tick = metronome_.take(call.series, call.sequence);
    const std::uint64_t next = metronome_.next();
    window_ticks_ += tick ? 1 : 0;

    const auto ends = [&](std::uint64_t ticks) { return tick && (next + 1) % ticks == 0; };
    const Nanos elapsed = call.at - window_began_;
    if (ends(metronome_.block())) pauses_.end_block();
    if (ends(kWindow) || (ends(Metronome::kShortestBlock) && elapsed > 2 * kSecond) || elapsed > kMemory) {
      end_window(call.at);
      if (shift_ == 0) current_ = coming_ = {};
    } else if (!tick) {
      return thinned ? pause : 0;
    }
    choose(next, call.at);
    return thinned ? pause : 0;
  }

 private:
  // Ranks decide at the same ticks. The first window is stamped whole, and shows the job's steps.
  static constexpr std::uint64_t kWindow = 4096;
  static constexpr Nanos kMemory = 10 * kSecond;
  static constexpr unsigned kMaxShift = 14;

  struct Block {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    Choice choice;

    bool holds(std::uint64_t tick) const { return tick >= begin && tick < end; }
  };

  void end_window(RawTime now) {
    const auto length = static_cast<double>(std::max<Nanos>(now - window_began_, 1));
    const double kept = kept_after(length / kMemory);
    spent_ = spent_ * kept + (1 - kept) * static_cast<double>(std::exchange(cost_, 0)) / length;
    known_ = known_ * kept + (1 - kept);
    const auto ticks = static_cast<double>(std::max<std::uint64_t>(std::exchange(window_ticks_, 0), 1));
    // No later burst is like the time before a slowing.
    if (watch_.take_window(now, now - window_began_, length / ticks)) owed_[0] = 0;
    window_began_ = now;
    opened_ = opened_ || metronome_.next() + 1 >= kWindow;
    if (!opened_) return;

    constexpr double kMargin = 0.7;  // so that a job on the edge does not swing
    const auto cost_at = [&](unsigned shift) { return spent_ / known_ / static_cast<double>(1U << shift); };
    while (shift_ < kMaxShift && cost_at(shift_) > budget_) ++shift_;
    while (shift_ > 0 && cost_at(shift_ - 1) < kMargin * budget_) --shift_;
    if (shift_ == 0) owed_ = {};
  }

  // Watching closely costs the job at most a sixteenth of its stamps, or twice the budget if that is more.
  unsigned shift_for(unsigned boost) const {
    return boost == 0 || shift_ == 0 ? shift_ : std::max(shift_ - std::min(boost, shift_), std::min(shift_ - 1, 4U));
  }

  static bool is_chosen(std::uint64_t tick, std::uint64_t block, unsigned shift) {
    for (std::uint64_t half = block; half < block << shift; half *= 2) {
      if ((sampling::mix(tick / (2 * half) * 2 * half + half) & 1) != (tick / half & 1)) return false;
    }
    return true;
  }

  // A burst stands for the ticks that were passed over before it. Those of a calm time are not left to a burst that
  // a fault has brought about.
  Block plan(std::uint64_t begin, RawTime now) {
    const std::uint64_t block = metronome_.block();
    Block planned{begin, (begin / block + 1) * block};
    const unsigned boost = watch_.boost(now);
    unsigned shift = shift_for(boost);
    aim_ = {};
    if (shift == 0) return planned;

    // Half of the stamps go to where a pause is due. A host sees another's pause up to a step later.
    if (const auto rhythm = watch_.alarmed(now) ? watch_.rhythm(block) : std::nullopt;
        rhythm && rhythm->next + block > begin) {
      const std::uint64_t spacing = block << (++shift + 1);
      if (rhythm->last / spacing != rhythm->next / spacing) aim_ = {rhythm->next - block, rhythm->next + block / 2};
    }
    const std::uint64_t length = planned.end - begin;
    std::uint64_t& owed = owed_[watch_.alarmed(now) ? 1 : 0];
    if (!is_chosen(begin, block, shift)) {
      owed += length;
      planned.choice.stamped = false;
      return planned;
    }
    const std::uint64_t others = std::min(owed / length, std::uint64_t{2} << shift);
    owed -= others * length;
    planned.choice.weight = static_cast<std::uint16_t>(1 + others);
    return planned;
  }

  void choose(std::uint64_t tick, RawTime now) {
    if (!current_.holds(tick)) current_ = coming_.holds(tick) ? coming_ : plan(tick, now);
    const bool last = tick + 1 == current_.end;
    if (last && !coming_.holds(tick + 1)) coming_ = plan(tick + 1, now);
    // The work before a burst's first operation is measured from the one before that.
    const bool extra = aim_.holds(tick) || (last && coming_.choice.stamped);
    choice_ = !current_.choice.stamped && extra ? Choice{true, 1} : current_.choice;
  }

  double budget_;
  Metronome metronome_;
  Pauses pauses_;
  Watch watch_;

  RawTime window_began_;
  std::uint64_t window_ticks_ = 0;
  Nanos cost_ = 0;    // in this window, had all been stamped
  double spent_ = 0;  // a moving mean of that as a share of the time, which is to be divided by the next
  double known_ = 0;
  bool opened_ = false;
  unsigned shift_ = 0;

  Block current_;
  Block coming_;
  Block aim_;
  std::array<std::uint64_t, 2> owed_{};  // ticks that no burst stands for yet: calm ones, and watched ones
  Choice choice_;
};

}  // namespace nccl_skew::plugin
