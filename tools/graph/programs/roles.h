// Ranks that do the same work share a role. Only a pipeline gives a job several: one for each stage.
#pragma once

#include <vector>

#include "parallel/layout.h"

namespace nccl_skew {

class Roles {
 public:
  explicit Roles(const Job& job)
      : job_(job), pipelines_(job.ranks.size()), collective_(job.communicators.size()), roles_(job.ranks.size()) {}

  // Every shard learns the roles of all ranks.
  void learn(const Layout& layout, std::span<const Outcome> outcomes);
  void regroup() { collective_.resize(job_.communicators.size()); }
  bool pipelined() const { return pipelined_; }
  // The role's lowest rank.
  Index of(Index rank) const { return roles_[rank]; }
  std::vector<Index> members(Index role) const;
  // It changes whenever any rank's role does.
  std::uint64_t version() const { return version_; }

 private:
  const Job& job_;
  DisjointSets pipelines_;
  bool pipelined_ = false;
  std::uint64_t version_ = 0;
  std::vector<bool> collective_;
  std::vector<Index> roles_;
};

}  // namespace nccl_skew
