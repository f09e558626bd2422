#pragma once

#include "sim/plan.h"

namespace bench {

// A job of 8 to 512 ranks. A quarter are healthy, half have one fault, and a quarter two.
sim::Plan draw_job(std::uint64_t seed);

// 32 ranks, with this much jitter on three links.
sim::Plan draw_jittery_job(std::uint64_t seed, double jitter);

// 64 healthy hosts on NTP.
sim::Plan draw_ntp_job(std::uint64_t seed);

}  // namespace bench
