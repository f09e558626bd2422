// NVTX marks, for an Nsight Systems that is tracing this process.
#pragma once

namespace nccl_skew::cuda {

// False unless a tool has asked for NVTX, or if the build had no NVTX headers.
bool open_nvtx(const char* domain);

// Only after `open_nvtx` has succeeded.
void nvtx_mark(const char* text);

}  // namespace nccl_skew::cuda
