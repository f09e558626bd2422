// What the switches counted, and where that and the topology come from.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "nccl_skew/time.h"
#include "topology.h"

namespace nccl_skew {

// "In" and "out" are the port's. Depths are in bytes.
enum class Signal : std::uint8_t {
  kOctetsIn,
  kOctetsOut,
  kErrorsIn,
  kErrorsOut,
  kDiscardsIn,
  kDiscardsOut,
  kEcnMarks,
  kPausesIn,
  kPausesOut,
  kPeakDepth,
  kMeanDepth,
};
constexpr bool is_depth(Signal signal) { return signal >= Signal::kPeakDepth; }

struct Counter {
  // By how much a count rose, or what a depth was.
  struct Span {
    WallTime begin;
    WallTime end;
    double value = 0;
  };
  Signal signal = Signal::kOctetsOut;
  std::string queue;        // empty for the whole port
  std::vector<Span> spans;  // in order. Nothing is known of the time between them.
};

struct Port {
  std::string peer;  // these two are from LLDP
  std::string peer_port;
  std::vector<Counter> counters;  // several may have one signal, and then count the same events
};

struct SwitchTelemetry {
  using Ports = std::map<std::string, Port>;
  std::map<std::string, Ports> switches;
  std::vector<std::string> warnings;
};

struct FabricSources {
  Topology topology;
  bool live = false;  // the telemetry is read as it comes, which has shown its clocks' errors
  // If set, it gives at least what there is between those times. Only the leader calls it. Throws Error.
  std::function<std::shared_ptr<const SwitchTelemetry>(WallTime from, WallTime to)> telemetry;
};

}  // namespace nccl_skew
