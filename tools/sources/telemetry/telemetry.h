// Switches' OpenConfig counters, from gnmic's files or from Prometheus. docs/reference/fabric.md lists what is read.
#pragma once

#include "model/switches.h"

namespace nccl_skew {

// `place` is a file, a folder of them, or Prometheus's URL. Files are read at once, and Prometheus is asked now and
// when the result is called. Throws Error.
decltype(FabricSources::telemetry) open_telemetry(const std::string& place);

// The same, while it grows.
class TelemetryFeed {
 public:
  // It keeps the last `kept`. Throws Error if the place cannot be there.
  static std::unique_ptr<TelemetryFeed> follow(const std::string& place, Nanos kept);
  virtual ~TelemetryFeed() = default;
  // Throws Error, after which it may be asked again.
  virtual std::shared_ptr<const SwitchTelemetry> poll() = 0;
};

}  // namespace nccl_skew
