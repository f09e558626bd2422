// An abort makes a waiting kernel leave, so its operation has stamps as if it had finished. It is known by a member
// that never called it.
#pragma once

#include "model/rank_status.h"

namespace nccl_skew {

// With such operations turned back into abandoned ones. Nothing if there is none.
std::optional<std::vector<RankStatus>> reopen_aborted(const Job& job, const std::vector<RankStatus>& statuses);

// Whether a call that it made in that time would have been read.
bool vouches_for(const RankStatus& status, Stretch time);

}  // namespace nccl_skew
