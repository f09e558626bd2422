#include "hang.h"

namespace nccl_skew {

std::vector<Finding> find_hangs_in_snapshot(const Job& job, Options options, const std::vector<RankStatus>& statuses) {
  options.hang_timeout = 0;
  std::vector<Finding> findings = find_hangs(job, options, statuses);
  for (Finding& finding : findings) {
    if (finding.kind == Kind::kMismatch) continue;
    finding.proven = false;
    finding.context.emplace_back(
        "This is where the ranks stood at one moment. It is a hang only if the job had stopped, as at a timeout.");
  }
  return findings;
}

}  // namespace nccl_skew
