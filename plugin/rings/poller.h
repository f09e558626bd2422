// Polls the rings of diverted communicators in NCCL's place, from a thread of its own.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "nccl_skew/condition.h"
#include "rings/cursor.h"

namespace nccl_skew::plugin {

// Its thread never ends, so it must never be destroyed.
class RingPoller {
 public:
  // A communicator's kernel operations are numbered from 1, and `first` is the first that NCCL no longer polls for.
  struct Diversion {
    std::uint32_t communicator = 0;
    std::uint64_t first = 0;
    bool polled = false;  // else there is no thread for it
  };
  struct News {
    std::vector<Diversion> diversions;
    std::vector<RingStamp> stamps;
  };

  // `announced` counts the communicator's kernel operations, and `in_gap` says that it is between bursts. Both must
  // stay valid.
  void watch(std::uint32_t communicator, std::uint64_t first, const Rings& rings,
             const std::atomic<std::uint64_t>& announced, const std::atomic<bool>& in_gap);
  void forget(std::uint32_t communicator);

  // For the writer. With `look` the rings are read now.
  News take(bool look);
  // So many of its operations need no more stamps.
  void settle(std::uint32_t communicator, std::uint64_t operations);

 private:
  struct Watched {
    Rings rings;
    const std::atomic<std::uint64_t>* announced = nullptr;
    const std::atomic<bool>* in_gap = nullptr;
    std::uint64_t settled = 0;
    RawTime busy;
    std::size_t channels = 0;  // up to the last that has been used
    std::uint64_t polls = 0;
    std::array<std::array<RingCursor, 2>, kRingChannels> cursors;
  };
  void run();
  void poll(std::uint32_t communicator, Watched& watched, std::size_t channels);

  std::mutex mutex_;
  Condition changed_;
  bool running_ = false;
  std::map<std::uint32_t, Watched> watched_;
  std::vector<Ring> copy_;
  News news_;
};

}  // namespace nccl_skew::plugin
