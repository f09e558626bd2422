// Who could release whom: each function's dependencies, applied to a segment.
#pragma once

#include <vector>

#include "attribute/accounts.h"

namespace nccl_skew {

// A visit with usable stamps, and what attribution knows of it.
struct Stay {
  Visit* visit = nullptr;
  Index operation = 0;
  Index releaser = kNobody;  // the stay whose arrival ended its wait
  Nanos finish = 0;          // the stop, or where that is only thread 0's, the latest known to precede the true finish
  Nanos hidden = 0;          // how much later than `finish` it may plausibly have finished
  Nanos lag = 0;             // how long after the operation's first rank it finished
  Charge own;                // its own work since the previous operation, beyond its peers'
  Charge role;
  Charge network;  // lateness that a slow link explains
};

// By operation, and within one by position. Also sets each visit's release.
std::vector<Stay> list_stays(Segment& segment);

// Indices of the stays in the order of their arrival.
std::vector<Index> by_arrival(const std::vector<Stay>& stays);

// Its stamps can be set against each other. A member may be missing, but none has stamps that were set aside.
bool comparable(const Operation& operation);

}  // namespace nccl_skew
