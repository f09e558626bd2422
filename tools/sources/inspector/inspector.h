// The JSON lines of NVIDIA's NCCL Inspector plugin.
#pragma once

#include "sources/captures/captures.h"

namespace nccl_skew {

// One capture for each GPU of the process. Throws Error.
std::vector<Capture> read_inspector_log(const std::string& path);

}  // namespace nccl_skew
