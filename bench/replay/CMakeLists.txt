add_library(nccl-profiler-empty MODULE empty.cc)
target_include_directories(nccl-profiler-empty PRIVATE ${PROJECT_SOURCE_DIR}/plugin)
set_target_properties(nccl-profiler-empty PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
