add_executable(bench-bursts main.cc)
target_link_libraries(bench-bursts PRIVATE skew_pipeline skew_collect skew_sim)
