// Who waits for whom, among the operations that stand still.
#pragma once

#include "model/rank_status.h"
#include "model/report/report.h"

namespace nccl_skew {

// A member that an operation lacks. `entry` is its own record of the operation, if it has one.
struct Absentee {
  Index rank = 0;
  RankState state = RankState::kNeverCalled;
  const Unfinished* entry = nullptr;
};

// An operation that some rank has been inside for a long time.
struct StuckOperation {
  Index communicator = 0;
  Function function = Function::kUnknown;  // kSendRecv for a message
  std::uint64_t sequence = 0;
  Nanos since = 0;  // when it last moved, on any rank
  Nanos until = 0;  // when it was last seen
  std::map<Index, const Unfinished*> inside;
  std::vector<Absentee> absent;
  std::vector<std::int32_t> untraced;                 // by position
  std::map<std::uint64_t, std::vector<Index>> sizes;  // who gave which
  std::map<std::string, std::vector<Index>> types;
  std::map<std::int32_t, std::vector<Index>> roots;  // of a broadcast or reduce
  std::vector<Link> dead;                            // both ends were ready for a message that never came
  std::vector<Link> doubtful;                        // one end waits for a message that the other is done with
  bool finished_elsewhere = false;

  bool mismatched() const { return sizes.size() > 1 || types.size() > 1 || roots.size() > 1; }
};

struct WaitGraph {
  std::vector<StuckOperation> stuck_ops;
  std::vector<std::vector<Index>> held_in;  // stuck operations, by rank
};

// Of the operations that have stood still for `patience`.
WaitGraph build_wait_graph(const Job& job, const std::vector<RankStatus>& statuses, Nanos patience);

// For how long a rank is known to have been in an operation.
Stretch stillness(const RankStatus& status, const Unfinished& entry);

}  // namespace nccl_skew
