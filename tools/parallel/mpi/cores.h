// Divides a host's cores among the processes that may run on them.
#pragma once

#include <string>
#include <vector>

namespace nccl_skew::mpi {

// Where this process may run: its machine, its cgroup and its cores.
std::string describe_seat();

// From every process's seat. `usable` is how many cores process `me` could use if it were alone.
std::size_t share_of_cores(const std::vector<std::string>& seats, std::size_t me, std::size_t usable);

}  // namespace nccl_skew::mpi
