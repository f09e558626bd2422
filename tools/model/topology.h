// A cluster's switches, as Slurm knows them.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace nccl_skew {

struct Topology {
  std::map<std::string, std::vector<std::string>> leaves;   // by node: the switches that it is plugged into
  std::map<std::string, std::vector<std::string>> parents;  // by switch
};

}  // namespace nccl_skew
