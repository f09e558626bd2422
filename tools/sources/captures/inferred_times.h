// Gives kernels a start and an end where their files have only a part of that. The members of a collective end
// together.
#pragma once

#include "captures.h"

namespace nccl_skew {

// Returns what the result can be relied on for, and says so in a warning. Throws Error.
Capabilities infer_times(std::vector<Capture>& captures, std::vector<std::string>& warnings);

}  // namespace nccl_skew
