#pragma once

#include <cuda_runtime_api.h>

#include <functional>

namespace rig {

using Work = std::function<void()>;

// Runs the work in the stream's order, or adds it to the graph that the stream is capturing.
void enqueue(cudaStream_t stream, Work work);

}  // namespace rig
