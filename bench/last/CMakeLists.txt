add_executable(bench-last main.cc)
target_link_libraries(bench-last PRIVATE skew_pipeline skew_sim)
