// One call as ranges: the whole, and the pieces that its time is split into.
#pragma once

#include "outputs/words/words.h"
#include "viewer.h"

namespace nccl_skew::exporting {

struct Piece {
  Stretch span;
  Event event;
};

// Its leaving, or later where the stop stamp came early.
Nanos end_of(const Call& call);

Event describe_call(const Job& job, const Operation& operation, const Call& call);

// They fill the call from its arrival to its end. Those of a cause are as long as the report counts for it.
std::vector<Piece> split_call(const Job& job, const Call& call);

// The phases of a kernel that NCCL stamped, or none.
std::vector<Piece> phases_of(const Call& call);

}  // namespace nccl_skew::exporting
