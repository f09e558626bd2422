// One visit as ranges: the whole, and the pieces that its time is split into.
#pragma once

#include "export/viewer.h"
#include "present/stalls.h"

namespace nccl_skew::exporting {

struct Piece {
  Span span;
  Event event;
};

// Its leaving, or later where the stop stamp came early.
Nanos end_of(const Visit& visit);

Event describe_visit(const Job& job, const Operation& operation, const Visit& visit);

// They fill the visit from its arrival to its end. Those of a cause are as long as the report counts for it.
std::vector<Piece> split_visit(const Job& job, const Visit& visit);

// The phases of a kernel that NCCL stamped, or none.
std::vector<Piece> phases_of(const Visit& visit);

}  // namespace nccl_skew::exporting
