// Finds a value for each node of a graph from noisy differences along its edges, some of them far wrong.
#pragma once

#include <vector>

#include "model/job.h"

namespace nccl_skew {

// value[to] - value[from] is about `difference`, plus, if the edge has a class, that class's unknown latency.
struct Gap {
  Index from = 0;
  Index to = 0;
  double difference = 0;
  double sigma = 1;
  int latency_class = -1;
};

// `priors` are what the values would be if every host's clock were right. They start the search, settle what the
// edges leave open, and give way where the edges contradict them. `least_spread` is the closest that they are
// believed to be. An edge with a latency may be far slower than its class, but not faster.
std::vector<double> fit_network(const std::vector<Gap>& edges, const std::vector<double>& priors, double least_spread);

}  // namespace nccl_skew
