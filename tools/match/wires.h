#pragma once

#include <map>

#include "model/segment.h"

namespace nccl_skew {

// By process and operation serial.
using Transfers = std::vector<std::map<std::uint64_t, std::vector<trace::Transfer>>>;

// Joins the two ends of each sampled network step of these operations, and takes their transfers out of `transfers`.
std::vector<Wire> pair_wires(const Job& job, const std::vector<Operation>& operations, Transfers& transfers);

}  // namespace nccl_skew
