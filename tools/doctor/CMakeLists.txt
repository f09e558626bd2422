skew_sources(sources .)
add_library(skew_doctor STATIC ${sources})
target_link_libraries(skew_doctor PUBLIC skew_analysis PRIVATE skew_timekeeping ${CMAKE_DL_LIBS})
target_link_libraries(nccl-skew PRIVATE skew_doctor)
