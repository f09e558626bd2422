skew_sources(sources .)
skew_test(test-parallel THREADED SOURCES ${sources} LIBRARIES skew_pipeline skew_sim)
target_compile_definitions(test-parallel PRIVATE NCCL_SKEW_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
