include(GoogleTest)

# A job from its files to its report, with the insides of every folder.
add_library(skew_pipeline INTERFACE)
target_link_libraries(skew_pipeline INTERFACE skew_internals skew_sources skew_analysis skew_outputs_json skew_outputs_text)

# THREADED marks the tests that ThreadSanitizer builds and runs.
add_custom_target(threaded-tests)
function(skew_test name)
  cmake_parse_arguments(TEST "THREADED" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${TEST_LIBRARIES} GTest::gtest_main)
  # Tests spend their time in the code under test, and GoogleTest's macros are slow to optimise.
  target_compile_options(${name} PRIVATE -O0)
  if(TEST_THREADED)
    add_dependencies(threaded-tests ${name})
  endif()
  if(TEST_THREADED OR NOT NCCL_SKEW_SANITIZE STREQUAL "thread")
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
  endif()
endfunction()

set(NCCL_SKEW_PYTHON "" CACHE FILEPATH "A Python with pytest, for the command-line and rig tests")
function(skew_pytest name path)
  if(NCCL_SKEW_PYTHON AND NOT NCCL_SKEW_SANITIZE STREQUAL "thread")
    add_test(NAME ${name} COMMAND ${NCCL_SKEW_PYTHON} -m pytest -q ${path} --build ${PROJECT_BINARY_DIR}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 1200 SKIP_REGULAR_EXPRESSION "(^|\n)[0-9]+ skipped in " ${ARGN})
  endif()
endfunction()

if(NCCL_SKEW_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
  return()
elseif(NCCL_SKEW_PLUGIN_ONLY)
  add_subdirectory(plugin)
  skew_test(test-streaming THREADED SOURCES collect/store_test.cc collect/streaming_test.cc
    LIBRARIES skew_recording skew_collect_server skew_asio skew_pipeline)
  return()
endif()
skew_add_subfolders()

skew_pytest(command-line tests/cli)
if(TARGET rig-job)
  skew_pytest(rig tests/rig RUN_SERIAL TRUE)
endif()
