// A question that is answered beside attribution, from the same pass over the run.
#pragma once

#include <memory>
#include <span>

#include "model/outcome.h"
#include "model/report.h"

namespace nccl_skew {

class Layout;

// Every shard has one, and the leader's concludes.
class Examiner {
 public:
  virtual ~Examiner() = default;
  // A record that neither matching nor alignment uses. It comes before the segment that it falls in. Kernel activity
  // goes to its own shard, and all else to the leader.
  virtual void take(const Aside& /*aside*/) {}
  // A segment, once it is aligned and attributed.
  virtual void observe(const Layout& /*layout*/, std::span<const Outcome> /*outcomes*/) {}
  // Hands the leader what it needs, once all is observed.
  virtual void hand_in() {}
  // Adds to a report whose findings attribution has made. Live analysis asks more than once.
  virtual void conclude(Report& report) const = 0;
};

}  // namespace nccl_skew
