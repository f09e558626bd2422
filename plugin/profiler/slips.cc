#include "profiler/slips.h"

#include "abi/profiler.h"

namespace nccl_skew::plugin {

using enum CommunicatorSlot::Polling;

bool slip(CommunicatorSlot& slot) {
  auto polling = slot.polling.load();
  if (polling != kAligned) return polling != kUnknownLayout;
  std::optional<Rings> rings;
  try {
    rings = Rings::at(slot.context);
  } catch (const std::bad_alloc&) {
    rings.reset();
  }
  // Another thread may have come first, and even have diverted them.
  if (!slot.polling.compare_exchange_strong(polling, rings ? kSlipping : kUnknownLayout))
    return polling != kUnknownLayout;
  if (!rings) return false;
  slot.rings = *rings;
  slot.polling = kSlipped;
  return true;
}

void note_hole(Recorder& recorder, CommunicatorSlot& slot) {
  slot.holes.fetch_add(1, std::memory_order_relaxed);
  if (slip(slot) || recorder.counters().stamps_withheld.exchange(true)) return;
  recorder.counters().stamps_withdrawn = true;
  __atomic_fetch_and(slot.mask.load(), ~static_cast<int>(abi::kStamps), __ATOMIC_SEQ_CST);
}

void divert(Recorder& recorder, CommunicatorSlot& slot, std::uint64_t first) {
  slot.rings.divert();
  slot.polling = kDiverted;
  try {
    recorder.rings().watch(static_cast<std::uint32_t>(slot.serial), first, slot.rings, slot.ordinal, slot.in_gap);
  } catch (const std::bad_alloc&) {
    recorder.counters().dropped_events.fetch_add(1, std::memory_order_relaxed);
  }
}

}  // namespace nccl_skew::plugin
