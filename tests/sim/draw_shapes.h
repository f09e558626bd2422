// Draws a job of one shape from a seed: its size, its model, its ordinary unevenness and its faults.
#pragma once

#include "sim/plan.h"

namespace sim {

Plan draw_overlapping_job(Shape shape, std::uint64_t seed);

}  // namespace sim
