// Divides trace files among processes that may see the same folders, or each their own.
#pragma once

#include "index.h"

namespace nccl_skew {

// Every process calls it with its own paths, and gets the same index and problems. All of a host's files have one
// reader. Those that it cannot see are copied to its temporary folder, for as long as the index's `borrowed` lives.
TraceIndex index_together(Transport& transport, const std::vector<std::string>& paths,
                          std::vector<std::string>& problems);

}  // namespace nccl_skew
