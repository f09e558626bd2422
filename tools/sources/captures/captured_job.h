// Works out who the captures' ranks, hosts and groups are.
#pragma once

#include "captures.h"

namespace nccl_skew {

struct PlacedKernel {
  Kernel kernel;
  Index communicator = kNobody;
  std::int32_t position = 0;
  std::size_t window = 0;
};

struct CapturedJob {
  Job job;
  std::vector<std::vector<PlacedKernel>> kernels;  // by rank, in time order
  std::uint64_t left_out = 0;                      // captures
};

CapturedJob assemble_job(std::vector<Capture> captures, std::vector<std::string>& warnings);

}  // namespace nccl_skew
