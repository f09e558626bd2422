// What the ranks of one role do in every step, and how each kernel depends on the ones before it.
#pragma once

#include <unordered_map>

#include "graph/kernels/kernels.h"

namespace nccl_skew {

class Program {
 public:
  struct Position {
    std::uint32_t token = 0;
    Edges edges;
    float presumed = 0;  // the work before one that always queues
    float latency = 0;   // the longest that it takes to start when it has queued, if that is more than usual
    bool follows_two_layers = false;
  };
  // Where a rank is in it.
  struct Cursor {
    Index next = kNobody;
    std::uint32_t token = 0;  // of its last kernel
    std::uint32_t step = 0;
  };

  Program() = default;
  // `step` is one step's kernels, and `next` the first of the following one.
  Program(std::span<const KernelNode> step, const KernelNode& next);

  // Fills in each kernel's position and step, and returns how many it could not place.
  std::size_t label(std::span<KernelNode> kernels, Cursor& cursor) const;

  std::vector<Position>& positions() { return positions_; }
  const std::vector<Position>& positions() const { return positions_; }
  auto members() { return std::tie(positions_, landmarks_, first_nth_, stride_); }

 private:
  Index position_of(const KernelNode& kernel, const Cursor& cursor) const;

  std::vector<Position> positions_;
  std::unordered_map<std::uint64_t, Index> landmarks_;  // pairs of tokens that come once in a step
  // A step with none, such as one of equal buckets, is found by counting.
  std::uint32_t first_nth_ = 0;
  std::uint32_t stride_ = 1;
};

// From the kernels of some ranks of one role. It has no positions if they do not repeat.
Program learn_program(std::span<std::vector<KernelNode>> samples);

}  // namespace nccl_skew
