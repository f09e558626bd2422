// Divides trace files among processes that may see the same folders, or each their own.
#pragma once

#include "read/shelf.h"

namespace nccl_skew {

// Every process calls it with its own paths, and gets the same shelf and problems. All of a host's files have one
// reader. Those that it cannot see are copied to its temporary folder, for as long as the shelf's `borrowed` lives.
Shelf shelve_together(Transport& transport, const std::vector<std::string>& paths, std::vector<std::string>& problems);

}  // namespace nccl_skew
