// The PyTorch profiler's JSON traces.
#pragma once

#include "sources/captures/captures.h"

namespace nccl_skew {

// A JSON file that is no profiler trace gives nothing. Throws Error, which names the file.
std::optional<Capture> read_pytorch_trace(const std::string& path, RankListPool& rank_lists);

}  // namespace nccl_skew
