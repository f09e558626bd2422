find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(rig)
add_subdirectory(sim)

function(skew_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${TEST_LIBRARIES} GTest::gtest_main)
  # Tests spend their time in the code under test, and GoogleTest's macros are slow to optimise.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

skew_test(test-plugin SOURCES unit/plugin_test.cc unit/queues_test.cc unit/trace_test.cc LIBRARIES skew_recording skew_analysis)
target_compile_definitions(test-plugin PRIVATE PROFILER_LIBRARY="$<TARGET_FILE:nccl-profiler-skew>")
add_dependencies(test-plugin nccl-profiler-skew)
skew_test(test-analysis SOURCES unit/analysis_test.cc scenarios/arrivals_test.cc scenarios/clocks_test.cc scenarios/network_test.cc
  LIBRARIES skew_analysis skew_sim)

set(NCCL_SKEW_PYTHON "" CACHE FILEPATH "A Python with pytest, for the command-line and rig tests")
function(skew_pytest name path)
  add_test(NAME ${name} COMMAND ${NCCL_SKEW_PYTHON} -m pytest -q ${path} --build ${PROJECT_BINARY_DIR} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 ${ARGN})
endfunction()
if(NCCL_SKEW_PYTHON)
  skew_pytest(command-line tests/cli)
  if(TARGET rig-job)
    skew_pytest(rig tests/rig RUN_SERIAL TRUE)
  endif()
endif()
