#include "key_index.h"

#include <algorithm>

namespace nccl_skew {

Index KeyIndex::insert(std::uint64_t key) {
  if (2 * std::size_t{size_} >= slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(std::max<std::size_t>(4, 2 * slots_.size())))) {
      if (slot.number != kNobody) slots_[place_of(slot.key)] = slot;
    }
  }
  slots_[place_of(key)] = {key, size_};
  return size_++;
}

std::vector<std::uint64_t> KeyIndex::keys() const {
  std::vector<std::uint64_t> all(size_);
  for (const Slot& slot : slots_) {
    if (slot.number != kNobody) all[slot.number] = slot.key;
  }
  return all;
}

// It keeps the room that it needed last, so that one large use does not make every later clearing slow.
void KeyIndex::clear() {
  if (slots_.size() > 16 * std::size_t{size_} + 16) slots_.resize(slots_.size() / 4);
  std::ranges::fill(slots_, Slot{});
  size_ = 0;
}

}  // namespace nccl_skew
