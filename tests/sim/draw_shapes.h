// Draws a job of one shape from a seed: its size, its model, its ordinary unevenness and its faults.
#pragma once

#include "sim/plan.h"

namespace sim {

Plan draw_overlapping_job(Shape shape, std::uint64_t seed);

// One host's tensor group that serves tokens with no graphs, at about 20,000 all-reduces a second, for so long. It has
// the plugin's default budget.
Plan draw_fast_server(std::uint64_t seed, double length);
// How long a step of that takes.
double step_of_fast_server(const Plan& plan);

}  // namespace sim
