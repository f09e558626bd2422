#pragma once

namespace nccl_skew::cuda::probe {

// The kernel's fat binary. Null in a build without nvcc.
const void* kernel_image();

}  // namespace nccl_skew::cuda::probe
