# The rig is never installed. It is built without sanitizers: it patches and shares memory with a libnccl that has none.
set(NCCL_SKEW_NCCL_DIR "" CACHE PATH "A folder with NCCL's include/ and lib/, for the rig")
find_path(RIG_NCCL_INCLUDE_DIR nccl.h HINTS ${NCCL_SKEW_NCCL_DIR} ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES include)
find_library(RIG_NCCL_LIBRARY libnccl.so.2 HINTS ${NCCL_SKEW_NCCL_DIR} ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES lib lib64)
if(NCCL_SKEW_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" OR NOT RIG_NCCL_INCLUDE_DIR
   OR NOT RIG_NCCL_LIBRARY OR NOT CUDA_INCLUDE_DIR)
  message(STATUS "The rig is left out: it needs x86-64, NCCL, the CUDA 13 headers and no sanitizer")
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/rig)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/rig)
set(CMAKE_SKIP_BUILD_RPATH ON)  # rig.py chooses the NCCL
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
include_directories(SYSTEM ${CUDA_INCLUDE_DIR} ${RIG_NCCL_INCLUDE_DIR})
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/rig/nccl-path CONTENT ${RIG_NCCL_LIBRARY})

# One library answers to all the names that NCCL, applications and plugins ask for.
skew_sources(sources gpu kernel)
add_library(rig-gpu SHARED ${sources})
set_target_properties(rig-gpu PROPERTIES OUTPUT_NAME cudart SOVERSION 13)
target_include_directories(rig-gpu PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_options(rig-gpu PRIVATE LINKER:-Bsymbolic)
target_link_libraries(rig-gpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
foreach(name libcuda.so libcuda.so.1 libnvidia-ml.so.1)
  add_custom_command(TARGET rig-gpu POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink libcudart.so.13 ${PROJECT_BINARY_DIR}/rig/${name})
endforeach()

add_library(rig-clock MODULE host_clock.cc)
target_link_libraries(rig-clock PRIVATE ${CMAKE_DL_LIBS})
add_library(nccl-net-loopback MODULE loopback_net.cc)

add_executable(rig-job job.cc)
target_link_libraries(rig-job PRIVATE rig-gpu ${RIG_NCCL_LIBRARY})

skew_add_subfolders()
