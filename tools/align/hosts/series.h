// Gathers what a segment says about pairs of hosts, on their rough timelines.
#pragma once

#include <vector>

#include "align/clocks/clocks.h"
#include "parallel/layout.h"

namespace nccl_skew {

// Each point is a time on host `to` minus a time on host `from`.
struct Series {
  enum Type {
    kExits,   // two ranks left a collective together, so the truth is about zero
    kOneWay,  // a message, so the truth is the link's latency or more
    kAcks,    // from a message's arrival to its send's completion, which over RDMA is about the link's latency
  };
  Type type = kExits;
  Index from = 0;
  Index to = 0;
  int size_class = 0;   // of the messages
  double transfer = 0;  // of the collectives; ranks may truly leave a good part of that apart. Of acks: their latency.
  double disagreement = 0;  // among the ranks of either host
  Index communicator = 0;   // of the collectives
  Points points;
};

// Both give the series that end at this shard's hosts.
// Calls' `arrival` and `leave` must hold times on their host's rough timeline.
std::vector<Series> exit_series(const Layout& layout);
// Wires' `begin` and `end` must, too.
std::vector<Series> one_way_series(const Layout& layout);
// These start at this shard's hosts.
std::vector<Series> ack_series(const Layout& layout);

}  // namespace nccl_skew
