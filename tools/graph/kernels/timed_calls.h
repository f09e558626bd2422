// Who could release whom: each function's dependencies, applied to a segment.
#pragma once

#include <array>
#include <utility>

#include "graph/accounts/accounts.h"
#include "parallel/layout.h"

namespace nccl_skew {

// An arrival on a critical path, and what delayed it since its parent.
struct Node {
  enum Cause {
    kOwn,  // its rank's own work since the previous operation, beyond its peers'
    kRole,
    kNetwork,   // lateness that a slow link explains
    kTransfer,  // the previous operation's
    kCauses,
  };
  // The same in every shard.
  struct Name {
    std::uint32_t segment = 0;
    Index rank = 0;
    Index call = 0;
  };
  Node* parent = nullptr;
  Nanos arrival = 0;
  Name name;
  bool known = true;  // else it has yet to be fetched
  std::array<Index, kCauses> accounts{};
  std::array<Nanos, kCauses> amounts{};

  void charge(int cause, Charge charge) {
    std::tie(accounts[cause], amounts[cause]) = std::tie(charge.account, charge.amount);
  }
  // A node comes after its parent.
  auto place() const { return std::tie(name.segment, arrival, name.rank, name.call); }
};

// An arrival that may end others' waits. It may be another shard's.
struct Releaser {
  Nanos arrival = 0;
  std::int32_t order = 0;
  Index rank = 0;
  Index call = 0;  // among its rank's
  bool root = false;
  double error = 0;  // the most that its stamps can be late, against the reference host and against its own
  double host_error = 0;
  Node* node = nullptr;  // here
};

// Those of one operation. Most have one, which is kept in place.
struct Releasers {
  std::optional<Releaser> only;
  std::vector<Releaser> several;

  void add(const Releaser& releaser) {
    if (only) several.push_back(*std::exchange(only, std::nullopt));
    several.empty() ? void(only = releaser) : several.push_back(releaser);
  }
  std::span<Releaser> all() { return only ? std::span(&*only, 1) : std::span(several); }
};

// A call with usable stamps, and what attribution knows of it.
struct TimedCall {
  Call* call = nullptr;
  Releaser* releaser = nullptr;  // whose arrival ended its wait
  Index operation = 0;
  Index kernel = kNobody;  // in its rank's chain
  bool plain = false;      // it waits for all, and its stop is true
  Nanos release = 0;
  Nanos finish = 0;   // the stop, or where that is only thread 0's, the latest known to precede the true finish
  Nanos hidden = 0;   // how much later than `finish` it may plausibly have finished
  Nanos descent = 0;  // the part of that which the way down a tree usually takes
  Node node;
};

struct TimedCalls {
  ByRank<std::vector<TimedCall>> by_rank;  // in the order of the program
  std::vector<Releasers> releasers;        // by operation, in the order of their arrival
};

TimedCalls time_calls(const Layout& layout, std::span<const Outcome> outcomes, const Alignment& alignment);

// The earliest `finish` in an operation that synchronises.
inline Nanos first_finish(const Outcome& outcome) {
  return std::min(outcome.first_true_stop, outcome.early_stops ? outcome.last_stop : kMaxTime);
}

}  // namespace nccl_skew
