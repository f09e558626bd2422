// Numbers 64-bit keys from 0, in the order in which they are first seen. The values live in a vector beside it.
#pragma once

#include <utility>
#include <vector>

#include "numbers.h"

namespace nccl_skew {

class KeyIndex {
 public:
  // The key's number, and whether it is new.
  [[gnu::always_inline]] std::pair<Index, bool> add(std::uint64_t key) {
    const Index number = find(key);
    return number != kNobody ? std::pair(number, false) : std::pair(insert(key), true);
  }
  // kNobody if it was never added.
  [[gnu::always_inline]] Index find(std::uint64_t key) const {
    return slots_.empty() ? kNobody : slots_[place_of(key)].number;
  }
  std::size_t size() const { return size_; }
  // By their numbers.
  std::vector<std::uint64_t> keys() const;
  void clear();

 private:
  struct Slot {
    std::uint64_t key = 0;
    Index number = kNobody;
  };

  [[gnu::always_inline]] std::size_t place_of(std::uint64_t key) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t place = ((key ^ key >> 32) * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (slots_[place].key != key && slots_[place].number != kNobody) place = (place + 1) & mask;
    return place;
  }
  Index insert(std::uint64_t key);

  std::vector<Slot> slots_;
  Index size_ = 0;
};

// Values under 64-bit keys, in the order in which those were first seen.
template <class T, class Values = std::vector<T>>
class Keyed {
 public:
  // Its place among the values. A new one is made of `parts`.
  [[gnu::always_inline]] Index add(std::uint64_t key, const auto&... parts) {
    const auto [place, fresh] = index_.add(key);
    if (fresh) values_.push_back(T{parts...});
    return place;
  }
  [[gnu::always_inline]] T& at(std::uint64_t key, const auto&... parts) { return values_[add(key, parts...)]; }
  const KeyIndex& index() const { return index_; }
  Values& values() { return values_; }
  const Values& values() const { return values_; }

 private:
  KeyIndex index_;
  Values values_;
};

}  // namespace nccl_skew
