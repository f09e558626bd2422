add_library(skew_probe_image STATIC image.cc)
target_include_directories(skew_probe_image PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(skew_cuda PRIVATE skew_probe_image)

find_program(NCCL_SKEW_NVCC nvcc HINTS ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES bin)
if(NOT NCCL_SKEW_NVCC)
  message(STATUS "The globaltimer probe is left out: it needs nvcc")
  return()
endif()

# A toolkit may be half removed, or too old for the system's compiler. That need not stop an installation.
execute_process(COMMAND ${NCCL_SKEW_NVCC} -E -x cu /dev/null RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE reason)
if(failed)
  message(WARNING "The globaltimer probe is left out, since ${NCCL_SKEW_NVCC} does not work (${failed}):\n${reason}")
  return()
endif()

# Code for every GPU from Volta on that this nvcc knows, and PTX of the oldest for those that come later.
execute_process(COMMAND ${NCCL_SKEW_NVCC} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" architectures "${known}")
list(FILTER architectures INCLUDE REGEX "^([7-9].|...)$")
list(SORT architectures COMPARE NATURAL)
list(GET architectures 0 oldest)
list(JOIN architectures ",sm_" codes)

set(image ${CMAKE_CURRENT_BINARY_DIR}/probe.fatbin)
add_custom_command(OUTPUT ${image}
  COMMAND ${NCCL_SKEW_NVCC} -fatbin -std=c++17 -Werror all-warnings -I${PROJECT_SOURCE_DIR} -arch=compute_${oldest}
    -code=compute_${oldest},sm_${codes} -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/kernel.cu
  DEPENDS kernel.cu protocol.h
  VERBATIM)
target_sources(skew_probe_image PRIVATE ${image})
set_source_files_properties(image.cc PROPERTIES OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS NCCL_SKEW_PROBE_IMAGE="${image}")
