// Tries a guess at which earlier event an arrival keeps a steady distance from.
//
// Compute is not seen, but steps repeat. Each guess at a kernel's edges predicts its arrival from the same rank's in
// the step before. Under the right guess the two differ only by the compute's own noise; under any other, also by what
// the rank waited for others in between. Since a long batch lengthens all of a step's compute, the prediction may be
// scaled by how much an earlier piece of work has grown.
//
// A GPU that is always a little quicker waits about as long in every step, which hides a wrong guess. So each arrival
// is also predicted from another rank's.
#pragma once

#include "graph/kernels/kernels.h"

namespace nccl_skew {

// One rank's kernel at the position in hand.
struct Instance {
  std::span<const KernelNode> kernels;
  std::size_t index;
  std::size_t nth;     // of its rank's, which follow each other
  bool vague = false;  // it goes on from a kernel that queued just this time, so from when is not known

  const KernelNode& back(std::size_t kernels_back) const { return kernels[index - kernels_back]; }
  bool queued() const { return back(0).queued; }
  // Under a guess, the length of the work before it, or before an earlier kernel.
  double length(Edges guess, std::size_t from = 0) const {
    Nanos start = back(from + guess.base).ready;
    if (guess.awaited != 0) start = std::max(start, back(from + guess.awaited).finish);
    return as_real(back(from).arrival - start);
  }
};

// An earlier piece of work, whose growth from one step to the next tells the batch's.
struct Scale {
  std::size_t back = 0;        // 0 for no scaling
  std::optional<Edges> edges;  // else those of the guess
};

// Compute takes time, so no arrival comes much sooner after what it waits for than it usually does.
bool is_refuted(const std::vector<Instance>& instances, Edges guess);

// The logarithms of the predictions' errors, so that a stall weighs no more than any other miss. The best scale is
// taken.
std::vector<double> prediction_errors(const std::vector<Instance>& instances, Edges guess, std::vector<Scale> scales);

// By a paired test, and on average by more than the margin.
bool clearly_smaller(const std::vector<double>& errors, const std::vector<double>& others, double margin = 0);

}  // namespace nccl_skew
