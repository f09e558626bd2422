// One analysis over the processes that mpirun, mpiexec or srun started.
#pragma once

#include <memory>
#include <string_view>

#include "parallel/transport.h"

namespace nccl_skew {

// Null unless a launcher started this process among several. Throws Error if they cannot be joined. It sets the thread
// count to this process's share of its cores. The transport's destructor waits for all processes, and finalises MPI.
//
// From here on, a process that dies or stops ends them all with status 1, from a thread of their own.
std::unique_ptr<Transport> join_launch();

// Prints "nccl-skew: process K of N on HOST: message", and ends every process with `status`. No destructors run.
// `transport` is join_launch's.
[[noreturn]] void abandon_launch(Transport& transport, std::string_view message, int status);

// Since no destructors run, `clean_up` does. It is called from any thread, perhaps twice, while the others carry on.
void before_forced_exit(void (*clean_up)());

}  // namespace nccl_skew
