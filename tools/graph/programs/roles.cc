#include "roles.h"

#include <set>
#include <utility>

namespace nccl_skew {

// A send with no receive beside it passes work down a pipeline. Exchanges between equals come in pairs.
// A stage is then whatever collectives connect without spanning two stages of one pipeline.
void Roles::learn(const Layout& layout, std::span<const Outcome> outcomes) {
  std::vector<Index> collectives;
  std::vector<std::pair<Index, Index>> neighbours;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const Operation& operation = layout.operations()[i];
    const Outcome& outcome = outcomes[i];
    if (!layout.owns(operation)) continue;
    if (!is_message(outcome.front_work.function)) {
      if (!collective_[operation.communicator]) collectives.push_back(operation.communicator);
      collective_[operation.communicator] = true;
    } else if (operation.size == 2 && !outcome.front_work.paired &&
               pipelines_.find(outcome.front.rank) != pipelines_.find(outcome.back.rank)) {
      pipelines_.join(outcome.front.rank, outcome.back.rank);
      neighbours.emplace_back(outcome.front.rank, outcome.back.rank);
    }
  }
  collectives = layout.workers().to_all(collectives);
  neighbours = layout.workers().to_all(neighbours);
  for (const Index communicator : collectives) collective_[communicator] = true;
  for (const auto& [sender, receiver] : neighbours) pipelines_.join(sender, receiver);
  pipelined_ = pipelined_ || !neighbours.empty();
  if (!pipelined_ || (collectives.empty() && neighbours.empty())) return;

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
  for (Index rank = 0; rank < roles_.size(); ++rank) {
    if (std::exchange(roles_[rank], stages.find(rank)) != stages.find(rank)) ++version_;
  }
}

std::vector<Index> Roles::members(Index role) const {
  return indices(roles_.size(), [&](Index rank) { return roles_[rank] == role; });
}

}  // namespace nccl_skew
