// Runs Nsight's programs. nsys stores in its report the environment and the command line of every process that it can
// see, and users mail those reports. So the programs get only a few variables, and nsys sees no other process.
#pragma once

#include <string>
#include <vector>

namespace nccl_skew {

enum class Sight { kEverything, kOwnProcesses };

// Whether this user may make the namespaces for kOwnProcesses.
bool can_hide_processes();

// Waits for the program.
// Throws Error with the end of its output if it fails, or if `product` is still empty afterwards.
void run_nsight(const std::vector<std::string>& command, const std::string& product, Sight sight = Sight::kEverything);

// As SQLite, with NVTX payloads if this nsys can export them.
void export_report(const std::string& nsys, const std::string& report, const std::string& database);

}  // namespace nccl_skew
