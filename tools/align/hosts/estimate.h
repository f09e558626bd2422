// The best guess at how the hosts' timelines differ. Bounds are found separately, and assume none of this.
#pragma once

#include <optional>

#include "series.h"

namespace nccl_skew {

struct HostEstimate {
  Line correction;  // add to a rough time; its argument is the rough time after `middle`
  double doubt = kInfinity;
};

// Each shard gives its own series, and all get every host's estimate.
// `priors` are the corrections that would hold if the hosts' clocks were right. For a host that is in no series, its
// `known_offsets` is taken off. Evidence of a rate beyond `max_rate` is noise.
std::vector<HostEstimate> estimate_hosts(Workers& workers, const std::vector<Series>& series,
                                         const std::vector<Line>& priors, const std::vector<double>& known_offsets,
                                         double middle, double max_rate);

// How long after a message's arrival its send completes. Nothing if the job's sends do not wait for that.
std::optional<double> find_ack_latency(Workers& workers, const std::vector<Series>& acks, std::size_t hosts,
                                       double middle);

// When ranks began to leave collectives at a new distance from each other, as after a step of an unsampled clock.
std::optional<double> find_jump(const std::vector<Series>& exits);

}  // namespace nccl_skew
