#pragma once

#include "sources/captures/captures.h"
#include "sources/inputs/inputs.h"

namespace nccl_skew {

// Reads the files of other tools on all cores. Captures and problems are in the files' order. One bad file among a
// job's costs only that rank.
std::vector<Capture> read_captures(const std::vector<InputFile>& files, std::vector<std::string>& problems);

}  // namespace nccl_skew
