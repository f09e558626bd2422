cmake_minimum_required(VERSION 3.22)
project(nccl-skew VERSION 0.1.0 LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests, the simulator, the rig and the benchmarks" ON)
option(NCCL_SKEW_WERROR "Treat compiler warnings as errors" OFF)
option(NCCL_SKEW_PCH "Precompile the standard headers" OFF)
set(NCCL_SKEW_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Folders.cmake)

add_subdirectory(lib)
add_subdirectory(cuda)
add_subdirectory(plugin)
add_subdirectory(tools)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

if(NCCL_SKEW_PCH)
  include(cmake/Precompile.cmake)
endif()
