// Joins the two ends of each sampled network step.
#pragma once

#include "parallel/layout.h"

namespace nccl_skew {

class Wiring {
 public:
  explicit Wiring(const Job& job) : steps_(job.ranks.size()) {}

  void take(Index process, const trace::Transfer& transfer);
  std::size_t held() const { return held_; }
  // Gives the segment its wires, and forgets their steps.
  void connect(const Layout& layout);

 private:
  struct Step {
    std::uint64_t serial;
    RawTime begun;
    RawTime ended;
    std::uint32_t index;
    std::uint32_t bytes;
    std::uint32_t planned;
    std::uint32_t nic;
    std::int32_t peer;
    std::uint8_t channel;
    bool send;
    std::uint16_t port;
  };
  struct Ends;
  void sort_out(const Layout& layout, Index process, std::span<const CallRef> refs, Ends& ends);

  std::vector<std::vector<Step>> steps_;  // by process
  std::size_t held_ = 0;
};

}  // namespace nccl_skew
