#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

namespace nccl_skew {

// Null if empty. Equal lists of one pool are the same pointer.
using RankList = std::shared_ptr<const std::vector<std::int64_t>>;

// Every kernel of every member names its group's ranks, so copies would grow with the square of the job.
class RankListPool {
 public:
  // Any thread may call it.
  RankList share(std::vector<std::int64_t> ranks) {
    if (ranks.empty()) return nullptr;
    RankList list = std::make_shared<const std::vector<std::int64_t>>(std::move(ranks));
    const std::lock_guard lock(mutex_);
    return *lists_.insert(std::move(list)).first;
  }

 private:
  struct ByContent {
    bool operator()(const RankList& a, const RankList& b) const { return *a < *b; }
  };

  std::mutex mutex_;
  std::set<RankList, ByContent> lists_;
};

}  // namespace nccl_skew
