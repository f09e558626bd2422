#include "attribute/roles.h"

#include <set>

namespace nccl_skew {

// A send with no receive beside it passes work down a pipeline. Exchanges between equals come in pairs.
// A stage is then whatever collectives connect without spanning two stages of one pipeline.
void Roles::learn(const Segment& segment) {
  for (const Operation& operation : segment.operations) {
    const Visit& first = operation.visits.front();
    if (!is_message(first.function)) {
      collective_[operation.communicator] = true;
    } else if (operation.visits.size() == 2 && !first.paired) {
      pipelines_.join(first.rank, operation.visits.back().rank);
      pipelined_ = true;
    }
  }
  if (!pipelined_) return;

  DisjointSets stages(job_.ranks.size());
  for (Index index = 0; index < job_.communicators.size(); ++index) {
    if (!collective_[index]) continue;
    std::vector<Index> ranks;
    std::set<Index> pipelines;
    for (const Index rank : job_.communicators[index].members) {
      if (rank == kNobody) continue;
      ranks.push_back(rank);
      pipelines.insert(pipelines_.find(rank));
    }
    if (pipelines.size() < ranks.size()) continue;
    for (const Index rank : ranks) stages.join(rank, ranks.front());
  }
  for (Index rank = 0; rank < roles_.size(); ++rank) roles_[rank] = stages.find(rank);
}

std::vector<Index> Roles::members(Index role) const {
  std::vector<Index> found;
  for (Index rank = 0; rank < roles_.size(); ++rank) {
    if (roles_[rank] == role) found.push_back(rank);
  }
  return found;
}

}  // namespace nccl_skew
