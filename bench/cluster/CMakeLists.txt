add_executable(bench-cluster main.cc ../scale/child.cc)
target_include_directories(bench-cluster PRIVATE ..)
target_link_libraries(bench-cluster PRIVATE skew_pipeline skew_history skew_sim)
add_dependencies(bench-cluster nccl-skew)
