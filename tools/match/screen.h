// Looks at each rank's calls in their own order, before any clock is known.
#pragma once

#include "parallel/layout.h"

namespace nccl_skew {

class Screen {
 public:
  explicit Screen(const Job& job) : job_(job), last_serial_(job.ranks.size()) {}

  // Finds batches, holes, stamps that belong to another operation, and what each stop proves.
  void apply(const Layout& layout);

 private:
  const Job& job_;
  std::vector<std::uint64_t> last_serial_;  // by process
};

// Replaces the messages of each all-to-all by one operation, and drops those that a rank sends to itself.
void gather_all_to_alls(Layout& layout);

}  // namespace nccl_skew
