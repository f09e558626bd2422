add_executable(bench-accuracy draw.cc main.cc score.cc)
target_link_libraries(bench-accuracy PRIVATE skew_pipeline skew_sim)
