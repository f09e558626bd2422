find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(simdjson REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)

# The plugin carries zstd and xxHash inside, since the job's process may have its own.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)

# Optional: only the rig and the code that runs on a GPU need CUDA's headers.
set(NCCL_SKEW_CUDA_DIR "" CACHE PATH "A CUDA 13 toolkit, or the nvidia/cu13 folder of NVIDIA's wheels")
set(NCCL_SKEW_CUDA_HINTS ${NCCL_SKEW_CUDA_DIR} $ENV{CUDA_HOME} /usr/local/cuda)
find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES include)
