add_executable(bench-accuracy accuracy/draw.cc accuracy/main.cc accuracy/score.cc)
target_include_directories(bench-accuracy PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench-accuracy PRIVATE skew_analysis skew_sim)
