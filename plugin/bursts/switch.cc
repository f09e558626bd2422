#include "bursts/switch.h"

namespace nccl_skew::plugin {

constexpr auto kLoosely = std::memory_order_relaxed;

// Threads that call at once cannot know which of them the mask was set for.
bool BurstSwitch::enter() {
  if (!wanted() && !between() && weight() == 0) return false;
  if (groups_.fetch_add(1, kLoosely) > 0) give_up();
  return true;
}

void BurstSwitch::leave() {
  if (groups_.fetch_sub(1, kLoosely) != 1) return;
  const Schedule::Choice choice = wanted() ? choice_.load(kLoosely) : Schedule::Choice{};
  weight_.store(choice.weight, kLoosely);
  if (choice.stamped != between()) return;

  int* const mask = mask_;
  if (choice.stamped) {
    if (!withheld_) __atomic_fetch_or(mask, stamps_.load(), __ATOMIC_SEQ_CST);
    if (withheld_) __atomic_fetch_and(mask, ~stamps_, __ATOMIC_SEQ_CST);  // by another thread, meanwhile
    between_ = false;
  } else if (withheld_ || (__atomic_load_n(mask, __ATOMIC_SEQ_CST) & stamps_) == 0) {
    give_up();  // they are off for another reason, and not ours to switch on again
    begun_ = false;
  } else {
    begun_ = between_ = true;
    __atomic_fetch_and(mask, ~stamps_, __ATOMIC_SEQ_CST);
  }
}

Nanos BurstSwitch::take(const Schedule::Call& call) {
  if (!wanted() || taken_.test_and_set(std::memory_order_acquire)) return 0;
  const Nanos pause = schedule_.take(call);
  last_call_.store(call.at, kLoosely);
  choice_.store(schedule_.choice(), kLoosely);
  taken_.clear(std::memory_order_release);
  return pause;
}

}  // namespace nccl_skew::plugin
