// Reads the order of events out of a segment whose times have been estimated.
#pragma once

#include "align/hosts/hosts.h"
#include "causality.h"

namespace nccl_skew {

// Among clocks, hosts come first and GPUs after them.
inline Index gpu_clock(const Job& job, Index rank) { return static_cast<Index>(job.hosts.size()) + rank; }

// Sets aside the few calls that leave a collective before another rank arrives. When many do, the estimate is at
// fault, and they stay as evidence against it. The `outcomes` of their operations are emptied.
void set_aside_acausal(const Layout& layout, std::vector<Outcome>& outcomes);

// Every pair of an operation's members would be quadratic, so all are compared with one or two witnesses.
class Constraints {
 public:
  // `fuzz` is how much later than its estimate any stamp may be, beside its timer's tick.
  Constraints(const Layout& layout, const std::vector<Outcome>& outcomes, const Placement& placement,
              Index reference_host, double fuzz);

  // Those between one of this shard's hosts, with its GPUs, and any other clock.
  void add(Index host, Causality& causality) const;

 private:
  struct Witness {
    Index rank = kNobody;
    Index clock = kNobody;  // unless its stamps are usable
    double arrival = 0;
    double finish = kInfinity;
  };
  using Witnesses = std::array<Witness, 2>;

  void choose_witnesses(const std::vector<Outcome>& outcomes, Index reference_host);
  Witness testimony(const Call& call) const;

  const Layout& layout_;
  const Placement& placement_;
  double fuzz_;
  std::vector<Witnesses> witnesses_;  // by operation
};

}  // namespace nccl_skew
