// Chooses the edges at each position of a step: what training usually does there, unless the samples say otherwise.
#pragma once

#include "prediction.h"
#include "program.h"

namespace nccl_skew {

inline constexpr std::size_t kFurthestScale = 5;
// So many kernels before an instance must be sound.
inline constexpr std::size_t kLookBack = kReach + kFurthestScale;

// `instances` are by position.
void learn_edges(std::vector<Program::Position>& positions, std::vector<std::vector<Instance>>& instances);

}  // namespace nccl_skew
