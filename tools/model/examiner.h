// A question that is answered beside attribution, from the same pass over the run.
#pragma once

#include <memory>

#include "model/report.h"

namespace nccl_skew {

class Examiner {
 public:
  virtual ~Examiner() = default;
  // A record that neither matching nor alignment uses. It comes before the segment that it falls in.
  virtual void take(const Aside& /*aside*/) {}
  // A segment, once it is aligned and attributed.
  virtual void observe(const Segment& /*segment*/, const Alignment& /*alignment*/) {}
  // Adds to a report whose findings attribution has made. Live analysis asks more than once.
  virtual void conclude(Report& report) const = 0;
};

}  // namespace nccl_skew
