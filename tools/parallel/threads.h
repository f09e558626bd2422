// Work that needs no order, spread over this process's cores.
#pragma once

#include <cstddef>
#include <functional>

namespace nccl_skew {

// The cores that the process may run on, within its cgroup's quota, unless a count was set.
std::size_t thread_count();
void set_thread_count(std::size_t count);
// For background work: from now on the count is 1, for the calling thread alone.
void keep_to_this_thread();

// Calls `work` with every index below `count`. If some throw, the lowest index's exception is passed on.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work);
// For work that mostly waits on a disk, and so gains from more threads than cores.
void parallel_reads(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace nccl_skew
