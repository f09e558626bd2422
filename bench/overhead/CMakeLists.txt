# Linked with the real CUDA runtime. On the rig, the library path gives it the stand-in.
find_path(OVERHEAD_NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_SKEW_NCCL_DIR} ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES include)
find_library(OVERHEAD_NCCL_LIBRARY libnccl.so.2 HINTS ${NCCL_SKEW_NCCL_DIR} ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES lib lib64)
find_library(OVERHEAD_CUDART_LIBRARY NAMES libcudart.so.13 libcudart.so.12 NAMES_PER_DIR HINTS ${NCCL_SKEW_CUDA_HINTS}
  PATH_SUFFIXES lib lib64)
if(NCCL_SKEW_SANITIZE OR NOT OVERHEAD_NCCL_INCLUDE_DIR OR NOT OVERHEAD_NCCL_LIBRARY OR NOT OVERHEAD_CUDART_LIBRARY
   OR NOT CUDA_INCLUDE_DIR)
  message(STATUS "bench-overhead is left out: it needs NCCL, the CUDA runtime and no sanitizer")
  return()
endif()

add_executable(bench-overhead workload.cc)
target_include_directories(bench-overhead SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${OVERHEAD_NCCL_INCLUDE_DIR})
target_link_libraries(bench-overhead PRIVATE ${OVERHEAD_NCCL_LIBRARY} ${OVERHEAD_CUDART_LIBRARY})
target_link_options(bench-overhead PRIVATE LINKER:--enable-new-dtags)
add_dependencies(bench-overhead nccl-skew nccl-profiler-skew nccl-profiler-empty)
