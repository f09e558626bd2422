// Keeps each role's program. The leader learns them from a few ranks of each, and again if the job changes.
#pragma once

#include <map>

#include "program.h"
#include "roles.h"

namespace nccl_skew {

class Programs {
 public:
  Programs(const Shard& shard, const Roles& roles) : shard_(shard), roles_(roles), cursors_(shard) {}

  // Learns from this segment's kernels if there is more to learn, and labels them.
  void label(const TimedCalls& timed_calls, ByRank<Chain>& chains);
  const Program& of(Index rank) const;

 private:
  // Of one role.
  struct Lesson {
    std::map<Index, std::vector<KernelNode>> samples;
    std::size_t learned_from = 0;
  };

  void choose_samples(const TimedCalls& timed_calls);
  void learn(ByRank<Chain>& chains);

  const Shard& shard_;
  const Roles& roles_;
  std::map<Index, Program> programs_;  // by role
  ByRank<Program::Cursor> cursors_;
  std::vector<Index> sampled_;  // while it learns
  std::uint64_t roles_version_ = 0;
  bool due_ = true;
  std::size_t misfits_ = 0;          // segments in a row that the programs did not fit
  std::size_t patience_ = 1;         // with them; a job that never repeats is tried ever more seldom
  std::map<Index, Lesson> lessons_;  // the leader's
};

}  // namespace nccl_skew
