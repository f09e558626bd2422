// Finds out which process each trace file is of.
#pragma once

#include "read/catalog.h"
#include "read/files.h"

namespace nccl_skew {

struct Shelf {
  std::vector<Identity> identities;
  std::map<std::uint64_t, std::string> paths;  // by stream
};

// Files that cannot be read at all are added to `problems`.
Shelf shelve(const std::vector<InputFile>& files, std::vector<std::string>& problems);

}  // namespace nccl_skew
