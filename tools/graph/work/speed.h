// How fast one rank works against its twins, step by step. Uneven batches drown any one step's excess, and average out.
#pragma once

#include "graph/accounts/accounts.h"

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
      open = {step};
    }
    open.excess += longer;
    open.usual += usual;
  }
  Moments moments(Against against) const {
    constexpr double kFurthest = 0.5;  // a stall is found by other tests
    Moments all = closed_[against];
    if (open_[against].usual <= 0) return all;
    const double ratio =
        std::clamp(as_real(open_[against].excess) / as_real(open_[against].usual), -kFurthest, kFurthest);
    return {all.steps + 1, all.sum + ratio, all.squares + ratio * ratio};
  }

  void collapse_steps() {
    peaks.collapse();
    closed_ = {};
  }

  Peaks peaks;       // of all its work's excesses
  Nanos excess = 0;  // summed, shortfalls too
  auto members() { return std::tie(peaks, excess, open_, closed_); }

 private:
  struct Open {
    std::uint32_t step = 0;
    Nanos excess = 0;
    Nanos usual = 0;
  };
  std::array<Open, 2> open_;
  std::array<Moments, 2> closed_;
};

}  // namespace nccl_skew
