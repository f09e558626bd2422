// PyTorch's Flight Recorder dumps. They have no stamps, and say only where each rank stood.
#pragma once

#include "model/source.h"
#include "sources/inputs/inputs.h"

namespace nccl_skew {

// Of the files that are dumps. One that cannot be read costs only its rank, and is added to `problems`. Null if none
// is left.
std::unique_ptr<Source> open_flight_recorder(const std::vector<InputFile>& files, std::vector<std::string>& problems);

}  // namespace nccl_skew
