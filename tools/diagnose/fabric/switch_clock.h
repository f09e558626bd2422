// A switch's clock, from when it counted the bytes that the job is known to have sent through it.
#pragma once

#include <span>

#include "model/switches.h"

namespace nccl_skew {

struct SentBytes {
  WallTime begin;
  Nanos width = 0;
  std::span<const double> bins;
  bool whole = false;  // nothing was sent before or after
};

// What it reads beyond the right time. 0 unless its own time is impossible, and another fits well.
Nanos find_clock_error(const SwitchTelemetry::Ports& ports, const SentBytes& sent);

}  // namespace nccl_skew
