# Parsing headers and instantiating their templates is most of a clean build. So all targets share one parse of the
# standard library, and each of our libraries is one translation unit. That hides a missing #include, which scripts/lint
# still finds.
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
    if(type MATCHES "UTILITY|INTERFACE" OR target MATCHES "^(precompiled|bundled-)" OR sources MATCHES "\\.c(;|$)")
      continue()
    endif()
    target_compile_options(${target} PRIVATE -fPIC)  # as the header was; a program would have -fPIE
    # Optimised as one file, the plugin's callbacks take a fifth longer, and the parsing of logs a tenth.
    if(target MATCHES "^(skew_|nccl-skew$)" AND NOT target STREQUAL skew_sim
       AND NOT (target MATCHES "^skew_(recording|timesync_logs)$" AND CMAKE_BUILD_TYPE STREQUAL Release))
      set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
      target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    endif()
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
  if(bundled)
    target_link_libraries(precompiled-tests PRIVATE GTest::gtest_main)
  endif()
endif()
skew_reuse_precompiled(${PROJECT_SOURCE_DIR})
