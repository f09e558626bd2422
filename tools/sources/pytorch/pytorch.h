// The PyTorch profiler's JSON traces.
#pragma once

#include "sources/captures/captures.h"

namespace nccl_skew {

namespace pytorch {

// How PyTorch spells calls, types and lists of ranks. A list that it has shortened with "..." is empty.
Function function_of_call(std::string_view spelled);
std::uint64_t width_of(std::string_view type);
std::vector<std::int64_t> ranks_in_text(std::string_view text);

}  // namespace pytorch

// A JSON file that is no profiler trace gives nothing. Throws Error, without the file's name.
std::optional<Capture> read_pytorch_trace(const std::string& path, RankListPool& rank_lists);

}  // namespace nccl_skew
