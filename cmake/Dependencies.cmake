find_package(Threads REQUIRED)

set(NCCL_SKEW_BUNDLE OFF CACHE STRING
  "ON: download the libraries and build them in. OFF: use the system's. AUTO: the system's if the download fails.")
if(NOT NCCL_SKEW_BUNDLE MATCHES "^(ON|OFF|AUTO)$")
  message(FATAL_ERROR "NCCL_SKEW_BUNDLE is \"${NCCL_SKEW_BUNDLE}\"; it must be ON, OFF or AUTO")
endif()

set(bundled OFF)
if(NCCL_SKEW_BUNDLE)
  include(${CMAKE_CURRENT_LIST_DIR}/Download.cmake)
  skew_download_sources(failure)
  if(NOT failure)
    set(bundled ON)
  elseif(NCCL_SKEW_BUNDLE STREQUAL "AUTO")
    message(WARNING "${failure}\nTrying this system's libraries instead.")
  else()
    message(FATAL_ERROR "${failure}")
  endif()
endif()

if(bundled)
  add_link_options(-static-libstdc++ -static-libgcc LINKER:--gc-sections)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/bundled)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/SystemLibraries.cmake)
endif()

# These are used as headers alone, or by their paths.
foreach(name asio rapidjson sodium spdlog toml yaml zstd)
  string(TOUPPER ${name} prefix)
  add_library(skew_${name} INTERFACE)
  target_include_directories(skew_${name} SYSTEM INTERFACE ${${prefix}_INCLUDE_DIR})
  target_link_libraries(skew_${name} INTERFACE ${${prefix}_LIBRARY})
endforeach()
target_compile_definitions(skew_spdlog INTERFACE SPDLOG_FMT_EXTERNAL)

# Optional: only the rig and the code that runs on a GPU need CUDA's headers.
set(NCCL_SKEW_CUDA_DIR "" CACHE PATH "A CUDA 13 toolkit, or the nvidia/cu13 folder of NVIDIA's wheels")
set(NCCL_SKEW_CUDA_HINTS ${NCCL_SKEW_CUDA_DIR} $ENV{CUDA_HOME} /usr/local/cuda)
find_path(CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ${NCCL_SKEW_CUDA_HINTS} PATH_SUFFIXES include)
