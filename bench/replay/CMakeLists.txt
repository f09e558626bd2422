include_directories(${PROJECT_SOURCE_DIR}/plugin ${PROJECT_SOURCE_DIR}/tests)

add_library(nccl-profiler-empty MODULE empty.cc)
set_target_properties(nccl-profiler-empty PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(bench-replay main.cc measure.cc replay.cc)
target_link_libraries(bench-replay PRIVATE skew_cli_options ${CMAKE_DL_LIBS})
target_compile_definitions(bench-replay PRIVATE
  PROFILER_LIBRARY="$<TARGET_FILE:nccl-profiler-skew>" EMPTY_LIBRARY="$<TARGET_FILE:nccl-profiler-empty>")
add_dependencies(bench-replay nccl-profiler-skew nccl-profiler-empty)

if(NOT NCCL_SKEW_SANITIZE)
  add_test(NAME replay-benchmark COMMAND bench-replay target --milliseconds 200 --rounds 1)
  set_tests_properties(replay-benchmark PROPERTIES PASS_REGULAR_EXPRESSION "nccl-skew .* 100.0%")
endif()
