skew_sources(sources .)
skew_test(test-plugin THREADED SOURCES ${sources} LIBRARIES skew_recording skew_analysis)
target_compile_definitions(test-plugin PRIVATE PROFILER_LIBRARY="$<TARGET_FILE:nccl-profiler-skew>")
add_dependencies(test-plugin nccl-profiler-skew)
