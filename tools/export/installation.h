// The user's Nsight Systems: where it is, and how its programs are run.
#pragma once

#include <string>
#include <vector>

namespace nccl_skew::exporting {

// Paths. An empty one was not found.
struct Nsight {
  std::string importer;
  std::string nsys;
};

// In `chosen`, which is one of its programs or a folder above them. If that is empty: on the PATH, then in the folders
// that NVIDIA's and Debian's packages use.
Nsight find_nsight(const std::string& chosen);

// Waits for the program.
// Throws Error with the end of its output if it fails, or if `product` is still empty afterwards.
void run_nsight(const std::vector<std::string>& command, const std::string& product);

}  // namespace nccl_skew::exporting
