// The plugin's records, whether from a file or from the collector's stream, as a job and its calls.
#pragma once

#include "catalog.h"
#include "kernel_times.h"
#include "record_reader.h"

namespace nccl_skew {

inline constexpr Capabilities kPluginCapabilities{.gpu_timers = true,
                                                  .channel_stamps = true,
                                                  .exact_sizes = true,
                                                  .first_operations = true,
                                                  .holes = true,
                                                  .heartbeats = true,
                                                  .settings = true,
                                                  .measured_times = true,
                                                  .gaps = true};

}  // namespace nccl_skew
