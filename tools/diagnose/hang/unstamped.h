// Between bursts only calls are counted. But no rank can finish a collective that another has not called, so the counts
// show a hang too.
#pragma once

#include "model/rank_status.h"

namespace nccl_skew {

// The first number that a rank has not called, if that is known.
std::optional<std::uint64_t> next_call(const RankStatus& status, const Series& series);

// The statuses with the unfinished operations that follow from the counts, or nothing if none does.
std::optional<std::vector<RankStatus>> infer_unfinished(const Job& job, const std::vector<RankStatus>& statuses);

}  // namespace nccl_skew
