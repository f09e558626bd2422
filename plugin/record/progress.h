// The running transfers, and how many steps of each have begun and ended. Every step counts, sampled or not, since a
// link that dies does so at any step. Callbacks write here in place of an event, and the writer looks a few times a
// second.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "abi/profiler.h"
#include "record/events.h"

namespace nccl_skew::plugin {

class Progress {
 public:
  // A transfer's serial has its place in the low bits.
  static constexpr int kPlaceBits = 14;
  static constexpr std::uint32_t kPlaces = 1U << kPlaceBits;

  // A place has a count for each of NCCL's states, so that a callback need not tell them apart. A stop counts as 0.
  static constexpr unsigned kStepStates = 32;
  static constexpr unsigned kDone = 0;

  struct Transfer {
    std::uint64_t operation = 0;
    std::int32_t owner_pid = 0;
    std::int32_t peer = 0;
    std::uint32_t steps = 0;
    std::uint8_t channel = 0;
    bool send = false;
  };
  struct Reading {
    std::uint64_t serial = 0;
    Transfer transfer;
    std::uint32_t begun = 0;
    std::uint32_t ended = 0;
  };
  // A thread keeps to a few places, which stay in its cache, and to more if it has more transfers at once.
  struct Cursor {
    std::uint32_t first = 0;
    std::uint32_t width = 2;
    std::uint32_t next = 0;
  };

  // Gives a transfer its serial. When there is no place it shares the last one, which is never read.
  [[gnu::always_inline]] std::uint64_t open(Cursor& cursor, const Transfer& transfer) {
    constexpr int kMostTried = 64;
    for (int attempt = 1; attempt <= kMostTried; ++attempt) {
      const std::uint32_t index = (cursor.first + (cursor.next++ & (cursor.width - 1))) % kPlaces;
      Place& place = places_[index];
      std::uint64_t state = place.state.load(kRelaxed);
      if (state % kStates != kFree || index == kShared ||
          !place.state.compare_exchange_strong(state, state + kFilling, std::memory_order_acquire)) {
        if (attempt % 4 == 0 && cursor.width < kPlaces) cursor.next = std::exchange(cursor.width, 2 * cursor.width);
        continue;
      }
      place.describe(transfer);
      reach(index, abi::kSendReady, 0);
      reach(index, abi::kRecvPosted, 0);
      reach(index, abi::kRecvArrived, 0);
      reach(index, kDone, 0);
      place.state.store(state + kRunning, std::memory_order_release);
      return serial_of(state, index);
    }
    return serial_of(places_[kShared].state.fetch_add(kStates, kRelaxed), kShared);
  }

  void close(std::uint64_t serial) {
    Place& place = places_[serial % kPlaces];
    if (const std::uint64_t state = place.state.load(kRelaxed); holds(state, serial))
      place.state.store(state - kRunning + kStates, std::memory_order_release);
  }

  // Steps begin in order, arrive in order and are done in order.
  void reach(std::uint32_t place, unsigned state, std::uint32_t steps) { count(place, state).store(steps, kRelaxed); }

  bool is_running(std::uint64_t serial) const { return holds(places_[serial % kPlaces].state.load(kRelaxed), serial); }

  std::optional<Reading> read(std::uint32_t index) {
    const Place& place = places_[index];
    const std::uint64_t state = place.state.load(std::memory_order_acquire);
    if (state % kStates != kRunning) return std::nullopt;
    const auto most = [&](unsigned one, unsigned other) {
      return std::max(count(index, one).load(), count(index, other).load());
    };
    const Reading reading{serial_of(state, index), place.transfer(), most(abi::kSendReady, abi::kRecvPosted),
                          most(abi::kRecvArrived, kDone)};
    return place.state.load() == state ? std::optional(reading) : std::nullopt;
  }

  // For a forked child. Places that were never used stay untouched, and cost no memory.
  void clear() {
    for (Place& place : places_) {
      if (place.state.load(kRelaxed) != 0) place.state.store(0, kRelaxed);
    }
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr std::uint32_t kShared = kPlaces - 1;
  // A place's state is one of these, and above it how often it has been used.
  enum : std::uint8_t { kFree, kFilling, kRunning, kStates = 4 };

  struct alignas(32) Place {
    std::atomic<std::uint64_t> state{0};
    std::atomic<std::uint64_t> operation{0};
    std::atomic<std::int32_t> owner_pid{0};
    std::atomic<std::int32_t> peer{0};
    std::atomic<std::uint32_t> steps{0};
    std::atomic<std::uint8_t> channel{0};
    std::atomic<bool> send{false};

    void describe(const Transfer& transfer) {
      operation.store(transfer.operation, kRelaxed);
      owner_pid.store(transfer.owner_pid, kRelaxed);
      peer.store(transfer.peer, kRelaxed);
      steps.store(transfer.steps, kRelaxed);
      channel.store(transfer.channel, kRelaxed);
      send.store(transfer.send, kRelaxed);
    }
    Transfer transfer() const { return {operation, owner_pid, peer, steps, channel, send}; }
  };

  std::atomic_ref<std::uint32_t> count(std::uint32_t place, unsigned state) {
    return std::atomic_ref(counts_[place * kStepStates + state]);
  }
  static std::uint64_t serial_of(std::uint64_t state, std::uint32_t index) {
    return Handle(Kind::kNone, 0, state / kStates << kPlaceBits | index).serial();
  }
  static bool holds(std::uint64_t state, std::uint64_t serial) {
    return state % kStates == kRunning && serial_of(state, serial % kPlaces) == serial;
  }

  alignas(64) std::array<std::uint32_t, std::size_t{kPlaces} * kStepStates> counts_{};
  std::array<Place, kPlaces> places_;
};

// It is not the recorder's, so that a step's callback follows no pointer.
inline constinit Progress g_progress;

}  // namespace nccl_skew::plugin
