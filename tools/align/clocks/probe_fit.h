// With a probe, a GPU timer's estimate is good enough for its wander to matter, so it follows that.
#pragma once

#include <vector>

#include "corridor.h"

namespace nccl_skew {

// How far around a moment the probe's brackets are averaged.
inline constexpr Nanos kProbeReach = 24 * kSecond;

struct Bracket {
  double time = 0;
  Interval offset;
};

// The offset at knots about a second apart, from brackets and from the callbacks' floor, both in time order and with
// their trend taken off. Empty when there are too few brackets.
//
// Callbacks come often and hug the truth at an unknown distance, so they give the shape, and brackets give the
// distance. Where callbacks are few or ragged, the brackets give both.
Points fit_probed_offset(const std::vector<Bracket>& brackets, const Points& callbacks);

// Straight between knots, and level beyond them.
double between_knots(const Points& knots, double time);

}  // namespace nccl_skew
