# Parsing the standard library is a third of a clean build, so all targets can share one parse of it. That hides a
# missing #include, which scripts/lint still finds.
function(skew_add_precompiled name)
  set(source ${PROJECT_BINARY_DIR}/${name}.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  target_precompile_headers(${name} PRIVATE <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <condition_variable>
    <deque> <filesystem> <fstream> <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string> <thread>
    <unordered_map> <variant> <vector> ${ARGN})
endfunction()

function(skew_reuse_precompiled folder)
  get_property(targets DIRECTORY ${folder} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(sources ${target} SOURCES)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(type MATCHES "UTILITY|INTERFACE" OR target MATCHES "^precompiled" OR sources MATCHES "\\.c(;|$)")
      continue()
    endif()
    target_compile_options(${target} PRIVATE -fPIC)  # as the header was; a program would have -fPIE
    if(libraries MATCHES "GTest::")
      target_precompile_headers(${target} REUSE_FROM precompiled-tests)
    else()
      target_precompile_headers(${target} REUSE_FROM precompiled)
    endif()
  endforeach()
  get_property(children DIRECTORY ${folder} PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    skew_reuse_precompiled(${child})
  endforeach()
endfunction()

skew_add_precompiled(precompiled)
if(BUILD_TESTING)
  skew_add_precompiled(precompiled-tests <gtest/gtest.h>)
  target_compile_options(precompiled-tests PRIVATE -O0)
endif()
skew_reuse_precompiled(${PROJECT_SOURCE_DIR})
