#pragma once

#include <cuda.h>

namespace rig {

bool is_probe(CUfunction function);
CUresult launch_probe(CUstream stream, void** arguments);

}  // namespace rig
