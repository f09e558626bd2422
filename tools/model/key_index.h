// Numbers 64-bit keys from 0, in the order in which they are first seen. The values live in a vector beside it.
#pragma once

#include <utility>
#include <vector>

#include "model/job.h"

namespace nccl_skew {

class KeyIndex {
 public:
  // The key's number, and whether it is new.
  std::pair<Index, bool> add(std::uint64_t key) {
    if (2 * keys_.size() >= slots_.size()) grow();
    Index& slot = slots_[place_of(key)];
    if (slot != kNobody) return {slot, false};
    slot = static_cast<Index>(keys_.size());
    keys_.push_back(key);
    return {slot, true};
  }
  // kNobody if it was never added.
  Index find(std::uint64_t key) const { return slots_.empty() ? kNobody : slots_[place_of(key)]; }
  const std::vector<std::uint64_t>& keys() const { return keys_; }
  void clear() {
    keys_.clear();
    std::fill(slots_.begin(), slots_.end(), kNobody);
  }

 private:
  std::size_t place_of(std::uint64_t key) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t place = ((key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (slots_[place] != kNobody && keys_[slots_[place]] != key) place = (place + 1) & mask;
    return place;
  }
  void grow() {
    slots_.assign(std::max<std::size_t>(16, 2 * slots_.size()), kNobody);
    for (Index number = 0; number < keys_.size(); ++number) slots_[place_of(keys_[number])] = number;
  }

  std::vector<Index> slots_;
  std::vector<std::uint64_t> keys_;
};

}  // namespace nccl_skew
