// The calls that are making communicators. Most are soon over, and leave no record.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "nccl_skew/trace/records.h"

namespace nccl_skew::plugin {

struct Meeting {
  static constexpr Nanos kPatience = 500 * kMillisecond;

  trace::Rendezvous record;
  std::optional<trace::Gpu> gpu;  // none for a split, whose record has its parent's
  bool written = false;
};

class Meetings {
 public:
  std::uint32_t add(Meeting meeting) {
    meeting.record.index = ++added_;
    open_.push_back(std::move(meeting));
    return added_;
  }

  // Null once it is over.
  Meeting* find(std::uint32_t index) {
    const auto found = std::ranges::find(open_, index, [](const Meeting& meeting) { return meeting.record.index; });
    return found != open_.end() ? &*found : nullptr;
  }

  // The one that has made a communicator, or 0. What a split makes is not known beforehand.
  std::uint32_t maker_of(int rank, int size) const {
    auto found = std::ranges::find_if(
        open_, [&](const Meeting& m) { return m.gpu && m.record.rank == rank && m.record.size == size; });
    if (found == open_.end()) found = std::ranges::find_if(open_, [](const Meeting& m) { return !m.gpu; });
    return found != open_.end() ? found->record.index : 0;
  }

  void remove(std::uint32_t index) {
    std::erase_if(open_, [&](const Meeting& meeting) { return meeting.record.index == index; });
  }

 private:
  std::vector<Meeting> open_;
  std::uint32_t added_ = 0;
};

}  // namespace nccl_skew::plugin
