// Switches NCCL's stamps off between bursts.
//
// NCCL reads its mask at each call, before it tells a profiler. So the mask is set for the next call when a group of
// calls ends. It must not change within a group: a send and a receive that share a work would disagree on its stamps,
// and NCCL would poll for ever.
#pragma once

#include <atomic>

#include "bursts/schedule.h"

namespace nccl_skew::plugin {

class BurstSwitch {
 public:
  // A budget of 0 stamps everything. Stamps that are `withheld` stay off.
  BurstSwitch(double budget, const std::atomic<bool>& withheld)
      : wanted_(budget > 0), withheld_(withheld), schedule_(budget) {}

  // With each communicator. `stamps` are the events to switch.
  void attach(int* mask, std::uint64_t stamps) {
    mask_ = mask;
    stamps_ = static_cast<int>(stamps);
  }

  // Around a thread's outermost group of calls. `leave` is due only if `enter` says so.
  bool enter();
  void leave();
  // Everything is stamped from the end of this group on.
  void give_up() { wanted_.store(false, std::memory_order_relaxed); }

  // For each collective that NCCL announces. Returns the pause before it.
  Nanos take(const Schedule::Call& call);

  bool wanted() const { return wanted_.load(std::memory_order_relaxed); }
  bool between() const { return between_.load(std::memory_order_relaxed); }
  bool begun() const { return begun_.load(std::memory_order_relaxed); }
  RawTime last_call() const { return last_call_.load(std::memory_order_relaxed); }
  std::uint16_t weight() const { return weight_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> wanted_;
  std::atomic<bool> between_{false};
  std::atomic<bool> begun_{false};
  std::atomic<std::uint16_t> weight_{0};
  std::atomic<RawTime> last_call_;
  std::atomic<int> groups_{0};
  std::atomic<int*> mask_{nullptr};
  std::atomic<int> stamps_{0};
  const std::atomic<bool>& withheld_;

  std::atomic<Schedule::Choice> choice_;
  std::atomic_flag taken_;  // nobody waits for it
  Schedule schedule_;
};

}  // namespace nccl_skew::plugin
