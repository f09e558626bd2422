// Builds a topology from either of Slurm's files.
#pragma once

#include <set>

#include "model/topology.h"

namespace nccl_skew {

class Switches {
 public:
  // A switch or a block, with two host lists. Throws Error.
  void add(const std::string& name, const std::string& nodes, const std::string& children);
  Topology result() && { return std::move(topology_); }

 private:
  std::vector<std::string> expand(const std::string& list);

  Topology topology_;
  std::set<std::string> defined_;
  std::size_t count_ = 0;
};

// Its default topology, or else its first that is a tree or blocks. Throws Error, with the line.
void read_topology_yaml(const std::string& text, Switches& switches);

}  // namespace nccl_skew
