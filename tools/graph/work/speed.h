// How fast one rank works against its twins, step by step. Uneven batches drown any one step's excess, and average out.
#pragma once

#include "graph/accounts/accounts.h"
#include "model/report/thresholds.h"

namespace nccl_skew {

class Speed {
 public:
  // Of one ratio a step: the excess over the usual work.
  struct Moments {
    std::uint64_t steps = 0;
    double sum = 0;
    double squares = 0;

    double mean() const { return steps > 0 ? sum / as_real(steps) : 0; }
    double variance() const { return steps > 1 ? std::max(squares - sum * mean(), 0.0) / as_real(steps - 1) : 0; }
  };
  enum Against {
    kRole,
    kGroup,  // the other members of a communicator within its host, which in tensor parallelism share its batch
  };

  void add(Against against, std::uint32_t step, Nanos longer, Nanos usual) {
    Open& open = open_[against];
    if (open.step != step) {
      closed_[against] = moments(against);
      recent_[against] = recent(against);
      open = {step};
    }
    open.excess += longer;
    open.usual += usual;
  }
  Moments moments(Against against) const { return with(closed_[against], open_[against]); }
  // Of the last steps, from where it most likely became slow, as in Page's CUSUM test.
  Moments recent(Against against) const {
    const Moments since = with(recent_[against], open_[against]);
    return since.mean() > threshold::kOrdinarySpread ? since : Moments{};
  }

  void collapse_steps() {
    peaks.collapse();
    closed_ = recent_ = {};
  }

  Peaks peaks;       // of all its work's excesses
  Nanos excess = 0;  // summed, shortfalls too
  auto members() { return std::tie(peaks, excess, open_, closed_, recent_); }

 private:
  struct Open {
    std::uint32_t step = 0;
    Nanos excess = 0;
    Nanos usual = 0;
  };

  static Moments with(const Moments& closed, const Open& open) {
    constexpr double kFurthest = 0.5;  // a stall is found by other tests
    if (open.usual <= 0) return closed;
    const double ratio = std::clamp(as_real(open.excess) / as_real(open.usual), -kFurthest, kFurthest);
    return {closed.steps + 1, closed.sum + ratio, closed.squares + ratio * ratio};
  }

  std::array<Open, 2> open_;
  std::array<Moments, 2> closed_;
  std::array<Moments, 2> recent_;
};

}  // namespace nccl_skew
