// Ports that stand out from the others, and when.
#pragma once

#include "scene.h"

namespace nccl_skew {

struct Trouble {
  enum Kind { kQueue, kErrors, kInputDiscards };
  Kind kind = kQueue;
  const PortRef* port = nullptr;
  Bins bins;
  Bins calm;
  std::set<Signal> signals;  // that stand out
  double depth = 0;          // the queue's usual peak in those bins, or 0
  double queueing = 0;       // for how long it then holds each packet, if it never empties; else 0
  bool faint = false;        // too little to explain a link that is always slow

  // Data and acknowledgements cross a cable in opposite directions, and the loss of either stalls a flow.
  bool harms_both_ways() const { return kind != kQueue; }
};

// The pauses that it was sent, which either end may have counted.
Series pauses_of(const Scene& scene, const PortRef& port);
Series errors_of(const Scene& scene, const PortRef& port);
// Its peaks, or its means where there are no others.
Series depths_of(const Scene& scene, const PortRef& port, const std::string* queue = nullptr);

// The worst 256 at most.
std::vector<Trouble> find_troubles(const Scene& scene);

}  // namespace nccl_skew
