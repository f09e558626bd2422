// Operations that never finished.
//
// Input: where each rank stands. Statistic: who waits for whom, across communicators (wait_graph.h). Test: whether an
// operation has stood still for the timeout, or was aborted. Finding: the root that they all wait for.
#pragma once

#include "model/rank_status.h"
#include "model/report/report.h"

namespace nccl_skew {

// One finding for each kind of root. `standings` is by rank.
std::vector<Finding> find_hangs(const Job& job, const Options& options, const std::vector<RankStatus>& statuses);

// Where ranks are seen at one moment, whatever is unfinished may hang. Only a mismatch surely does.
std::vector<Finding> find_hangs_in_snapshot(const Job& job, Options options, const std::vector<RankStatus>& statuses);

}  // namespace nccl_skew
