// How many steps of each running transfer have begun and ended. Every step counts, sampled or not, since a link that
// dies does so at any step. Callbacks write here in place of an event, and the writer looks a few times a second.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "record/events.h"

namespace nccl_skew::plugin {

class Progress {
 public:
  struct Counts {
    std::uint32_t begun = 0;
    std::uint32_t ended = 0;
    bool operator==(const Counts&) const = default;
  };

  // Gives a transfer its serial. Threads take serials in runs, so that they do not share cache lines; `last` is this
  // thread's previous one. A place that is still taken is passed over, within reason.
  std::uint64_t open(std::uint64_t& last) {
    for (int attempt = 0;; ++attempt) {
      last = last == 0 || (last + 1) % kRun == 0 ? runs_.fetch_add(1, kRelaxed) * kRun : last + 1;
      Place& place = place_of(last);
      if (place.transfer.load(kRelaxed) != 0 && attempt < 2 * int{kRun}) continue;
      place.begun.store(0, kRelaxed);
      place.ended.store(0, kRelaxed);
      place.transfer.store(last, std::memory_order_release);
      return last;
    }
  }
  void close(std::uint64_t transfer) {
    if (Place& place = place_of(transfer); place.transfer.load(kRelaxed) == transfer) place.transfer.store(0, kRelaxed);
  }

  void begin(Handle step) { reach(step, &Place::begun); }
  void end(Handle step) { reach(step, &Place::ended); }

  // Nothing once the transfer has stopped, or has lost its place.
  std::optional<Counts> read(std::uint64_t transfer) {
    const Place& place = place_of(transfer);
    const Counts counts{place.begun.load(std::memory_order_acquire), place.ended.load(std::memory_order_acquire)};
    return place.transfer.load() == transfer ? std::optional(counts) : std::nullopt;
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr std::uint64_t kRun = 16;

  struct Place {
    std::atomic<std::uint64_t> transfer{0};
    std::atomic<std::uint32_t> begun{0};
    std::atomic<std::uint32_t> ended{0};
  };
  Place& place_of(std::uint64_t transfer) { return places_[transfer % places_.size()]; }

  // A handle holds the low 16 bits of its step's number. NCCL may repeat a state, so a count only moves forward.
  void reach(Handle step, std::atomic<std::uint32_t> Place::*which) {
    Place& place = place_of(step.serial());
    const std::uint32_t count = (place.*which).load(kRelaxed);
    const auto ahead = static_cast<std::int16_t>(step.detail() + 1 - count);
    if (ahead > 0 && place.transfer.load(kRelaxed) == step.serial())
      (place.*which).store(count + static_cast<std::uint32_t>(ahead), kRelaxed);
  }

  alignas(64) std::atomic<std::uint64_t> runs_{1};
  alignas(64) std::array<Place, 1 << 14> places_;
};

}  // namespace nccl_skew::plugin
