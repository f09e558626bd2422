skew_sources(sources .)
skew_test(test-team THREADED SOURCES ${sources} LIBRARIES skew_analysis skew_sim)
target_compile_definitions(test-team PRIVATE NCCL_SKEW_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
