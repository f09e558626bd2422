// Sets one piece of work against its twins: the same piece on the other ranks of the role.
#pragma once

#include <span>

#include "graph/graph.h"

namespace nccl_skew {

// The work before one kernel.
struct Piece {
  Nanos start = 0;
  Nanos length = 0;          // or the most that it can have been, if not `exact`
  float launch = 0;          // after the start; not a number if unknown
  float tail = 0;            // how much of it may be the end of the previous operation
  float cycle = 0;           // since the kernel that it goes on from was ready
  float since_previous = 0;  // kernel's finish
  Index rank = 0;
  Index position = kNobody;
  std::uint32_t kernel : 31 = 0;  // its number in the rank's chain
  std::uint32_t exact : 1 = 0;
};

struct Twins {
  bool compared = false;
  bool fair = false;   // most are known exactly; else `usual` is only a bound on their median
  bool gated = false;  // most ended only after the `last` began: they hold a wait for it, in something not recorded
  Nanos usual = 0;
  Nanos ordinary = 0;         // at the same site, at other times
  Nanos shortest = kMaxTime;  // of all the lengths and bounds
  float tail = 0;             // the median
  float launch = 0;           // the median, and the median deviation, if any piece is much longer than the usual
  float launch_spread = 0;
  float cycle = 0;           // the shortest: if an edge was learned wrongly, all of it may be work
  float since_previous = 0;  // the median
  Piece last;                // to start

  bool waits_at_gate(const Piece& piece) const;
};

// `earlier` are the lengths of twins that were in the previous segment.
Twins compare_pieces(std::span<const Piece> pieces, std::vector<Nanos> earlier);

// Whether the host or the GPU made this piece longer by `excess`.
Origin origin_of(const Piece& piece, const Twins& twins, Nanos excess);

}  // namespace nccl_skew
