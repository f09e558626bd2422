#pragma once

#include <string>
#include <vector>

namespace nccl_skew {

// As exec and spawn take them. They point into `words`.
inline std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace nccl_skew
