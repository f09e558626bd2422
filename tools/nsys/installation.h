// The user's Nsight Systems, and where it is.
#pragma once

#include <string>
#include <vector>

namespace nccl_skew {

// Paths. An empty one was not found.
struct Nsight {
  std::string importer;
  std::string nsys;
};

// In `chosen`, which is one of its programs or a folder above them. If that is empty: on the PATH, then in the folders
// that NVIDIA's and Debian's packages use.
Nsight find_nsight(const std::string& chosen);

// Its LD_LIBRARY_PATH.
std::string libraries_for(const std::string& program);

}  // namespace nccl_skew
